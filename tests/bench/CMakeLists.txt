# ci/bench builds and runs these.
add_executable(bench_engine EXCLUDE_FROM_ALL bench_engine.c pair.c)
target_link_libraries(bench_engine PRIVATE roce)
set_target_properties(bench_engine PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
