# What rocefuzz_add_verbs_fuzzer links in, and the example's target.

find_path(VERBS_INCLUDE_DIR infiniband/verbs.h)
find_path(RDMACM_INCLUDE_DIR rdma/rdma_cma.h)
if(NOT VERBS_INCLUDE_DIR OR NOT RDMACM_INCLUDE_DIR OR ROCEFUZZ_SANITIZERS MATCHES "memory")
  message(STATUS "Verbs workloads are left out: they need rdma-core's headers, and no MSan")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c libc/*.c)
rocefuzz_add_part(verbs SOURCES ${sources})
target_include_directories(rocefuzz_verbs PRIVATE ${PROJECT_SOURCE_DIR}/engine)
target_compile_definitions(rocefuzz_verbs PRIVATE _GNU_SOURCE)
target_compile_options(rocefuzz_verbs PRIVATE -U_FORTIFY_SOURCE)
rocefuzz_keep_real_stack(rocefuzz_verbs)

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
file(GLOB early_sources libc/aliases.c libc/endings.c libc/loans.c libc/once.c libc/process.c
     libc/random.c libc/real.c libc/threads.c)
set_source_files_properties(${early_sources} PROPERTIES COMPILE_OPTIONS -fno-sanitize=address)
# These define functions without their types, and a call through a pointer is no mistake.
set_property(SOURCE libc/aliases.c libc/process.c libc/unserved.c APPEND PROPERTY COMPILE_OPTIONS
             -fno-sanitize=function)
set_property(SOURCE libc/once.c APPEND PROPERTY COMPILE_OPTIONS -fexceptions)

set(kv ${PROJECT_SOURCE_DIR}/examples/kv)
rocefuzz_find_rdma_core(archives)
if(archives AND PROJECT_IS_TOP_LEVEL)
  rocefuzz_add_verbs_fuzzer(kv SOURCES ${kv}/client.c ${kv}/server.c ${kv}/link.c ${kv}/fuzz.c)
endif()
