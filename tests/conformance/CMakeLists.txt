rocefuzz_add_test(conformance SOURCES capture.c replay.c stage.c test_captures.c
                  LIBRARIES rocefuzz_test_support rocefuzz_oracles_checked)
target_compile_definitions(test_conformance PRIVATE
                           CAPTURES="${CMAKE_CURRENT_SOURCE_DIR}/captures")
