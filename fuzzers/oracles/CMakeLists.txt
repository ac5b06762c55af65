# The oracles are harness, not code under test: they get no coverage instrumentation.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
if(NOT sources)
  return()
endif()

add_library(rocefuzz_oracles OBJECT ${sources})
target_include_directories(rocefuzz_oracles PUBLIC
                           ${PROJECT_SOURCE_DIR}/engine/include
                           ${PROJECT_SOURCE_DIR}/fuzzers/include
                           ${PROJECT_SOURCE_DIR}/fuzzers)
rocefuzz_keep_real_stack(rocefuzz_oracles)
