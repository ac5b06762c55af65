# The library that `rocefuzz` preloads into a target that hangs, to find the loop that it hangs in.

add_library(rocefuzz-sampler MODULE sampler.c)
set_target_properties(rocefuzz-sampler PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/rocefuzz)
target_compile_definitions(rocefuzz-sampler PRIVATE _GNU_SOURCE)
target_link_libraries(rocefuzz-sampler PRIVATE ${CMAKE_DL_LIBS} rt)
rocefuzz_plain(rocefuzz-sampler)
install(TARGETS rocefuzz-sampler DESTINATION ${ROCEFUZZ_HOME}/lib/rocefuzz)
