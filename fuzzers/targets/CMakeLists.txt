set(ROCEFUZZ_FUZZING_ENGINE -fsanitize=fuzzer CACHE STRING
    "What links a fuzzing engine into the targets, such as OSS-Fuzz's $LIB_FUZZING_ENGINE")

set(commit_source ${CMAKE_CURRENT_BINARY_DIR}/commit.c)
add_custom_target(rocefuzz_commit
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=${commit_source}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/write_commit.cmake
  BYPRODUCTS ${commit_source}
  COMMENT "Checking the commit"
  VERBATIM)

add_library(rocefuzz_harness OBJECT harness.c transitions.c ${commit_source})
add_dependencies(rocefuzz_harness rocefuzz_commit rocefuzz_generated)
target_link_libraries(rocefuzz_harness PUBLIC rocefuzz_headers)
target_compile_definitions(rocefuzz_harness PRIVATE RF_SANITIZERS="${ROCEFUZZ_SANITIZERS}")

add_library(rocefuzz_program_target OBJECT program_target.c)
target_link_libraries(rocefuzz_program_target PUBLIC rocefuzz_program)

# A project that has added this one as a subdirectory does not inherit its options.
function(rocefuzz_sanitize target)
  if(ROCEFUZZ_SANITIZERS)
    target_compile_options(${target} PRIVATE -g -fsanitize=${ROCEFUZZ_SANITIZERS}
                           -fno-sanitize-recover=all -fno-omit-frame-pointer
                           -fno-optimize-sibling-calls)
    target_link_options(${target} PRIVATE -fsanitize=${ROCEFUZZ_SANITIZERS})
  endif()
  if(ROCEFUZZ_SOURCE_COVERAGE)
    target_compile_options(${target} PRIVATE -fprofile-instr-generate -fcoverage-mapping)
    target_link_options(${target} PRIVATE -fprofile-instr-generate)
  endif()
endfunction()

function(rocefuzz_add_fuzzer name source)
  add_executable(fuzz_${name} ${source})
  rocefuzz_sanitize(fuzz_${name})
  target_compile_definitions(fuzz_${name} PRIVATE RF_TARGET_NAME="${name}")
  # A plugin that is loaded later may call anything in the engine or the simulator.
  target_link_libraries(fuzz_${name} PRIVATE rocefuzz_harness
                        -Wl,--whole-archive rocefuzz_sim roce -Wl,--no-whole-archive
                        ${ROCEFUZZ_FUZZING_ENGINE})
  set_target_properties(fuzz_${name} PROPERTIES ENABLE_EXPORTS ON LINKER_LANGUAGE CXX
                        RUNTIME_OUTPUT_DIRECTORY ${rocefuzz_BINARY_DIR}/bin)
endfunction()

# rocefuzz_add_target(NAME [SOURCES file...] [PLUGINS object-library...] [PROFILE file]
#                     [MUTATOR object-library])
#
# Adds fuzz_NAME, which runs programs with these plugins linked in. SOURCES are plugins' files, and
# count as code under test. PROFILE defines rf_target; the default suits a workload. It can be called
# from a project of its own, after add_subdirectory of this one.
function(rocefuzz_add_target name)
  cmake_parse_arguments(PARSE_ARGV 1 TARGET "" "PROFILE;MUTATOR" "SOURCES;PLUGINS")
  if(NOT name MATCHES "^[a-z0-9_-]+$" OR TARGET_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "rocefuzz_add_target takes a name of lower-case letters, digits, - and _, "
                        "and then SOURCES, PLUGINS, PROFILE or MUTATOR")
  endif()
  if(NOT TARGET_PROFILE)
    set(TARGET_PROFILE ${rocefuzz_SOURCE_DIR}/fuzzers/targets/workload.c)
  endif()
  if(NOT TARGET_MUTATOR)
    set(TARGET_MUTATOR rocefuzz_mutate)
  endif()
  if(TARGET_SOURCES)
    add_library(fuzz_${name}_plugins OBJECT ${TARGET_SOURCES})
    target_link_libraries(fuzz_${name}_plugins PUBLIC rocefuzz_headers)
    rocefuzz_sanitize(fuzz_${name}_plugins)
    rocefuzz_under_test(fuzz_${name}_plugins)
    list(APPEND TARGET_PLUGINS fuzz_${name}_plugins)
  endif()
  rocefuzz_add_fuzzer(${name} ${TARGET_PROFILE})
  target_link_libraries(fuzz_${name} PRIVATE rocefuzz_program_target ${TARGET_MUTATOR}
                        ${TARGET_PLUGINS})
endfunction()

foreach(name post_send completer responder cm)
  rocefuzz_add_target(${name} PROFILE ${name}.c)
endforeach()
rocefuzz_add_fuzzer(packet packet.c)
