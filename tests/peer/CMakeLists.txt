# test_bad_peer.py runs courier.c in this target, and also builds it as a whole program.
if(NOT TARGET fuzz_kv)
  return()
endif()

rocefuzz_add_verbs_fuzzer(courier SOURCES courier.c)
target_compile_definitions(fuzz_courier_workload PRIVATE LINKED)
set_target_properties(fuzz_courier PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
