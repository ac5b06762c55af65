if(NOT TARGET fuzz_kv)
  return()
endif()

add_library(own_error STATIC own_error.c)

# One workload, built with the flags that make the headers rename calls, and without them.
set(kv ${PROJECT_SOURCE_DIR}/examples/kv)
set_source_files_properties(${kv}/fuzz.c PROPERTIES COMPILE_DEFINITIONS
                            "rf_verbs_client=store_client;rf_verbs_server=store_server")
foreach(build plain fortified)
  rocefuzz_add_verbs_fuzzer(${build} SOURCES renamed.c ${kv}/client.c ${kv}/server.c ${kv}/link.c
                            ${kv}/fuzz.c LIBRARIES own_error)
  target_compile_options(fuzz_${build}_workload PRIVATE -O2 -U_FORTIFY_SOURCE)
endforeach()
target_compile_options(fuzz_fortified_workload PRIVATE -D_FORTIFY_SOURCE=2 -D_GNU_SOURCE
                       -D_FILE_OFFSET_BITS=64)

rocefuzz_add_verbs_fuzzer(kin SOURCES kin.c)
target_compile_definitions(fuzz_kin_workload PRIVATE _GNU_SOURCE)

set_target_properties(fuzz_plain fuzz_fortified fuzz_kin PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
