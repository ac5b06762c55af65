# Programs that know nothing of rocefuzz. They are built without sanitizers, as a distribution would;
# the tests build them again with rocefuzz-cc.
if(NOT TARGET rocefuzz-programs)
  return()
endif()

add_executable(whole_cases cases.c system.c)
target_link_libraries(whole_cases PRIVATE rdmacm ibverbs pthread rt ${CMAKE_DL_LIBS})
add_library(whole_module MODULE module.c)
add_library(fork_rate MODULE fork_rate.c)
target_link_libraries(fork_rate PRIVATE ${CMAKE_DL_LIBS})

foreach(target whole_cases whole_module fork_rate)
  rocefuzz_plain(${target})
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
  target_compile_options(${target} PRIVATE -fno-optimize-sibling-calls)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endforeach()
