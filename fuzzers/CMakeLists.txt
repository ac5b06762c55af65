# librocefuzz and the fuzz targets. Plugins register themselves from constructors, which a static
# archive would leave out, so the oracles, the mutator and the workloads are OBJECT libraries.

# The headers alone: <rocefuzz/plugin.h>, <roce/...>, and the harness's own, such as "sim/sim.h".
add_library(rocefuzz_headers INTERFACE)
target_include_directories(rocefuzz_headers INTERFACE
  ${CMAKE_CURRENT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR}
  ${PROJECT_SOURCE_DIR}/engine/include)
add_library(rocefuzz::headers ALIAS rocefuzz_headers)

foreach(part sim program mutate oracles capture targets plugins verbs sampler)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${part}/CMakeLists.txt)
    add_subdirectory(${part})
  endif()
endforeach()

get_property(targets GLOBAL PROPERTY ROCEFUZZ_TARGETS)
rocefuzz_install(${targets})
add_custom_target(rocefuzz_targets)
add_dependencies(rocefuzz_targets ${targets})
