set(commit_source ${CMAKE_CURRENT_BINARY_DIR}/commit.c)
add_custom_target(rocefuzz_commit
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=${commit_source}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/write_commit.cmake
  BYPRODUCTS ${commit_source}
  COMMENT "Checking the commit"
  VERBATIM)

# The archives that rocefuzz_add_target links whole, and that an installation ships.
function(rocefuzz_add_part name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;OBJECTS_OF;LIBRARIES")
  list(TRANSFORM ARG_OBJECTS_OF REPLACE ".+" "$<TARGET_OBJECTS:\\0>")
  add_library(rocefuzz_${name} STATIC ${ARG_SOURCES} ${ARG_OBJECTS_OF})
  add_library(rocefuzz::${name} ALIAS rocefuzz_${name})
  add_dependencies(rocefuzz_${name} rocefuzz_generated)
  target_include_directories(rocefuzz_${name} SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/proto)
  target_link_libraries(rocefuzz_${name} PUBLIC rocefuzz_headers ${ARG_LIBRARIES})
  rocefuzz_install(rocefuzz_${name})
endfunction()

add_library(rocefuzz_harness OBJECT harness.c call_log.c counts.c flags.c transitions.c
            ${commit_source})
add_dependencies(rocefuzz_harness rocefuzz_commit)
target_link_libraries(rocefuzz_harness PRIVATE rocefuzz_headers)
target_compile_definitions(rocefuzz_harness PRIVATE RF_SANITIZERS="${ROCEFUZZ_SANITIZERS}")

rocefuzz_add_part(runtime
                  OBJECTS_OF rocefuzz_harness roce rocefuzz_sim_checked rocefuzz_sim_busy rocefuzz_oracles
                  LIBRARIES ${DEFLATE_LIBRARY} ${CMAKE_DL_LIBS})
rocefuzz_add_part(programs SOURCES program_target.c OBJECTS_OF rocefuzz_program rocefuzz_proto
                  LIBRARIES ${PROTOBUF_C_LIBRARY})
rocefuzz_add_part(workload SOURCES workload.c)
rocefuzz_add_part(mutator OBJECTS_OF rocefuzz_mutate)

foreach(name post_send completer responder cm)
  rocefuzz_add_target(${name} PROFILE ${name}.c)
endforeach()
rocefuzz_add_fuzzer(packet packet.c)

# The runtime has the core already, so only the layer's own objects join it.
rocefuzz_add_fuzzer(uverbs uverbs.c uverbs_host.c $<TARGET_OBJECTS:roce_uverbs>)
target_include_directories(fuzz_uverbs PRIVATE ${PROJECT_SOURCE_DIR}/engine)
