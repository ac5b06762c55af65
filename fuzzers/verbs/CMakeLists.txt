# What rocefuzz_add_verbs_fuzzer links in, and the example's target.

find_path(VERBS_INCLUDE_DIR infiniband/verbs.h)
find_path(RDMACM_INCLUDE_DIR rdma/rdma_cma.h)
if(NOT VERBS_INCLUDE_DIR OR NOT RDMACM_INCLUDE_DIR OR ROCEFUZZ_SANITIZERS MATCHES "memory")
  message(STATUS "Verbs workloads are left out: they need rdma-core's headers, and no MSan")
  return()
endif()

function(rocefuzz_verbs_options target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/engine)
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
  target_compile_options(${target} PRIVATE -U_FORTIFY_SOURCE)
  rocefuzz_keep_real_stack(${target})
endfunction()

set(shim ${PROJECT_SOURCE_DIR}/engine/shim)
file(GLOB sources CONFIGURE_DEPENDS *.c devices/*.c libc/*.c peer/*.c)
add_library(rocefuzz_sides OBJECT ${sources} ${shim}/calls.c ${shim}/sysfs.c)
target_link_libraries(rocefuzz_sides PRIVATE rocefuzz_headers)
target_include_directories(rocefuzz_sides SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/proto)
add_dependencies(rocefuzz_sides rocefuzz_generated)
rocefuzz_verbs_options(rocefuzz_sides)

file(GLOB_RECURSE linked_sources CONFIGURE_DEPENDS linked/*.c)
rocefuzz_add_part(verbs SOURCES ${linked_sources} ${shim}/frames.c ${shim}/provider.c
                  OBJECTS_OF rocefuzz_sides)
rocefuzz_verbs_options(rocefuzz_verbs)

# The engine and the simulator are not under test here, so they go without coverage, sanitizers and
# the sanitizer's heap. Of the oracles only the wire's applies: the others need to see every store.
file(GLOB sim_sources CONFIGURE_DEPENDS ../sim/*.c)
rocefuzz_add_part(verbs_runtime SOURCES ${sim_sources}
                  OBJECTS_OF rocefuzz_harness roce_plain roce_uverbs_plain
                  LIBRARIES ${DEFLATE_LIBRARY} ${CMAKE_DL_LIBS})
target_sources(rocefuzz_verbs_runtime PRIVATE
               "$<FILTER:$<TARGET_OBJECTS:rocefuzz_oracles>,INCLUDE,oracles.dir/[./]*(wire|model|transport)/>")
target_compile_definitions(rocefuzz_verbs_runtime PRIVATE RF_PLAIN_HEAP)
rocefuzz_plain(rocefuzz_verbs_runtime)

# A sanitizer calls some of these while it starts, before it could check them.
file(GLOB early_sources libc/process.c libc/random.c libc/real.c libc/resources.c
     linked/libc/aliases.c linked/libc/endings.c linked/libc/once.c linked/libc/threads.c)
set_source_files_properties(${early_sources} PROPERTIES COMPILE_OPTIONS -fno-sanitize=address)
set_source_files_properties(linked/comparisons.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
# These define functions without their types, and a call through a pointer is no mistake.
set_property(SOURCE libc/process.c linked/libc/aliases.c linked/libc/unserved.c APPEND PROPERTY
             COMPILE_OPTIONS -fno-sanitize=function)
set_property(SOURCE linked/libc/once.c APPEND PROPERTY COMPILE_OPTIONS -fexceptions)

set(kv ${PROJECT_SOURCE_DIR}/examples/kv)
rocefuzz_find_rdma_core(archives)
if(archives AND PROJECT_IS_TOP_LEVEL)
  rocefuzz_add_verbs_fuzzer(kv SOURCES ${kv}/client.c ${kv}/server.c ${kv}/link.c ${kv}/fuzz.c)
endif()
if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(spawned)
endif()
