# The workloads, each with a target. They see only the public headers, as anyone's plugin does.

function(add_workload_library name)
  add_library(rocefuzz_${name} OBJECT ${ARGN})
  target_include_directories(rocefuzz_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}
    ${PROJECT_SOURCE_DIR}/fuzzers/include ${PROJECT_SOURCE_DIR}/engine/include)
  rocefuzz_under_test(rocefuzz_${name})
endfunction()

add_workload_library(ulp ulp/connection.c ulp/host.c ulp/pattern.c ulp/rdma.c ulp/sessions.c)
add_workload_library(storage storage/initiator.c storage/plugin.c storage/target.c)
add_workload_library(rpc rpc/client.c rpc/plugin.c rpc/server.c)

rocefuzz_add_target(storage PLUGINS rocefuzz_storage rocefuzz_ulp)
rocefuzz_add_target(rpc PLUGINS rocefuzz_rpc rocefuzz_ulp)
