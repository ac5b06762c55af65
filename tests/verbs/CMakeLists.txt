# One target for all the workloads of test_verbs.py; VERBS_CASE names the one to run.
if(NOT TARGET fuzz_kv)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS cases/*.c cases/*.cc)
rocefuzz_add_verbs_fuzzer(cases SOURCES ${sources})
target_compile_definitions(fuzz_cases_workload PRIVATE _GNU_SOURCE)
set_target_properties(fuzz_cases PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

# These are compiled here for their warnings and the lint; test_kv.py builds them as users do.
set(kv ${PROJECT_SOURCE_DIR}/examples/kv)
add_library(example_kv OBJECT ${kv}/client_main.c ${kv}/server_main.c)
