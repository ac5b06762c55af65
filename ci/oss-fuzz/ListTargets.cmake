# build-targets has the top project include this file. Once that project is configured, it adds the
# target rocefuzz_listed_targets, which builds the project's own fuzz targets. Each has a line in
# listed-targets.tsv: its binary, the folder that declares it, and its CORPUS if it has one.

function(rocefuzz_list_targets)
  get_property(targets GLOBAL PROPERTY ROCEFUZZ_TARGETS)
  if(NOT rocefuzz_IS_TOP_LEVEL AND TARGET rocefuzz_targets)
    get_target_property(built_in rocefuzz_targets MANUALLY_ADDED_DEPENDENCIES)
    list(REMOVE_ITEM targets ${built_in})
  endif()
  if(NOT targets)
    message(FATAL_ERROR "${CMAKE_SOURCE_DIR} adds no fuzz target: call rocefuzz_add_verbs_fuzzer "
                        "or rocefuzz_add_target")
  endif()

  add_custom_target(rocefuzz_listed_targets
    COMMAND ${CMAKE_COMMAND} -E copy ${rocefuzz_BINARY_DIR}/share/rocefuzz/program.desc
            ${CMAKE_BINARY_DIR}
    VERBATIM)
  add_dependencies(rocefuzz_listed_targets rocefuzz_generated ${targets})
  set(lines "")
  foreach(target ${targets})
    string(APPEND lines "$<TARGET_FILE:${target}>\t$<TARGET_PROPERTY:${target},SOURCE_DIR>\t"
                        "$<TARGET_PROPERTY:${target},ROCEFUZZ_CORPUS>\n")
  endforeach()
  file(GENERATE OUTPUT ${CMAKE_BINARY_DIR}/listed-targets.tsv CONTENT "${lines}")
endfunction()

cmake_language(DEFER CALL rocefuzz_list_targets)
