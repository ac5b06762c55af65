# What `rocefuzz exec` runs: the preloaded library, the engine that it loads, and the daemon.

find_path(VERBS_INCLUDE_DIR infiniband/verbs.h)
if(NOT VERBS_INCLUDE_DIR)
  message(WARNING "`rocefuzz exec` is left out: it needs libibverbs' headers. Run ci/setup.")
  return()
endif()

add_compile_definitions(_GNU_SOURCE)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/rocefuzz)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/rocefuzz)

foreach(part link node daemon preload)
  file(GLOB ${part}_sources CONFIGURE_DEPENDS ${part}/*.c)
endforeach()

list(APPEND link_sources ../shim/calls.c)
list(APPEND daemon_sources ../shim/sysfs.c)
list(APPEND preload_sources ../shim/calls.c ../shim/frames.c ../shim/provider.c)

add_library(roce_link_plain STATIC EXCLUDE_FROM_ALL ${link_sources})
target_link_libraries(roce_link_plain PUBLIC roce_uverbs_plain)
rocefuzz_plain(roce_link_plain)

add_executable(rocefuzz-daemon ${daemon_sources})
target_link_libraries(rocefuzz-daemon PRIVATE roce_link_plain)
rocefuzz_plain(rocefuzz-daemon)

add_library(roce-engine MODULE ${node_sources})
target_link_libraries(roce-engine PRIVATE roce_link_plain pthread)
target_link_options(roce-engine PRIVATE LINKER:--exclude-libs,ALL)
rocefuzz_plain(roce-engine)

add_library(roce-preload MODULE ${preload_sources})
target_include_directories(roce-preload PRIVATE .. ../include ${VERBS_INCLUDE_DIR})
target_compile_options(roce-preload PRIVATE -U_FORTIFY_SOURCE -fno-omit-frame-pointer)
target_link_libraries(roce-preload PRIVATE ${CMAKE_DL_LIBS} pthread)
rocefuzz_plain(roce-preload)

set(exec_targets roce-preload roce-engine rocefuzz-daemon)
set(sanitized_engine "")

if(ROCEFUZZ_SANITIZERS MATCHES "address")
  execute_process(
    COMMAND ${CMAKE_C_COMPILER} -print-file-name=libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so
    OUTPUT_VARIABLE asan_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT IS_ABSOLUTE "${asan_runtime}")
    execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libclang_rt.asan.so
                    OUTPUT_VARIABLE asan_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  endif()
  get_filename_component(asan_folder "${asan_runtime}" DIRECTORY)

  # The shared runtime has weak stand-ins for the fuzzer's callbacks, so the same core serves.
  add_library(roce-engine-asan MODULE ${node_sources} ${link_sources})
  target_link_libraries(roce-engine-asan PRIVATE roce_uverbs pthread)
  target_link_options(roce-engine-asan PRIVATE -shared-libasan LINKER:--exclude-libs,ALL
                      LINKER:-rpath,${asan_folder})
  list(APPEND exec_targets roce-engine-asan)
  set(sanitized_engine libroce-engine-asan.so)
endif()

target_compile_definitions(roce-preload PRIVATE ROCE_PLAIN_ENGINE="libroce-engine.so"
                           ROCE_SANITIZED_ENGINE="${sanitized_engine}")
add_custom_target(rocefuzz_exec DEPENDS ${exec_targets})
install(TARGETS ${exec_targets} DESTINATION ${ROCEFUZZ_HOME}/lib/rocefuzz)
