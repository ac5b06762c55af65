# A build of its own for the tests of the rocefuzz command: one quick target with known faults.
add_executable(fuzz_toy toy.c)
target_compile_options(fuzz_toy PRIVATE -O1 -fsanitize=fuzzer -fprofile-instr-generate
                       -fcoverage-mapping)
target_link_options(fuzz_toy PRIVATE -fsanitize=fuzzer -fprofile-instr-generate)
target_link_libraries(fuzz_toy PRIVATE rocefuzz_proto)
set_target_properties(fuzz_toy PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)

# Another project's target, for all that the command must get right without our harness.
add_executable(fuzz_foreign foreign.c)
target_compile_options(fuzz_foreign PRIVATE -O1 -fsanitize=fuzzer)
target_link_options(fuzz_foreign PRIVATE -fsanitize=fuzzer)
set_target_properties(fuzz_foreign PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/other)
