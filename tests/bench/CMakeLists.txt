# ci/bench builds and runs these.
add_executable(bench_engine EXCLUDE_FROM_ALL bench_engine.c pair.c)
target_link_libraries(bench_engine PRIVATE roce)

add_executable(bench_connect EXCLUDE_FROM_ALL connect_ids.c)
target_compile_definitions(bench_connect PRIVATE _GNU_SOURCE)
target_link_libraries(bench_connect PRIVATE rdmacm ibverbs)

add_executable(bench_empty_target EXCLUDE_FROM_ALL empty_target.c)
rocefuzz_under_test(bench_empty_target)
target_link_libraries(bench_empty_target PRIVATE ${ROCEFUZZ_FUZZING_ENGINE})

set_target_properties(bench_engine bench_connect bench_empty_target PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
