# How a plugin becomes a fuzz target. This file serves the project itself, FetchContent and
# find_package alike: it needs only the rocefuzz:: targets and the ROCEFUZZ_ settings.

# Builds code as the libraries were built. A user's project does not inherit our options.
function(rocefuzz_sanitize target)
  if(NOT CMAKE_C_COMPILER_ID MATCHES Clang)
    message(FATAL_ERROR "A fuzz target needs clang: configure with -DCMAKE_C_COMPILER=clang")
  endif()
  if(ROCEFUZZ_SANITIZERS)
    # A tail call would drop a caller from the stack that a finding is bucketed by.
    target_compile_options(${target} PRIVATE -g -fsanitize=${ROCEFUZZ_SANITIZERS}
                           -fno-sanitize-recover=${ROCEFUZZ_SANITIZERS} -fno-omit-frame-pointer
                           -fno-optimize-sibling-calls)
    target_link_options(${target} PRIVATE -fsanitize=${ROCEFUZZ_SANITIZERS})
  endif()
  if(ROCEFUZZ_SOURCE_COVERAGE)
    target_compile_options(${target} PRIVATE -fprofile-instr-generate -fcoverage-mapping)
    target_link_options(${target} PRIVATE -fprofile-instr-generate)
  endif()
endfunction()

# Marks a target as code under test. The harness goes without: its branches would only add noise.
function(rocefuzz_under_test target)
  if(ROCEFUZZ_FEEDBACK)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
    target_link_options(${target} PUBLIC -fsanitize=fuzzer-no-link)
  endif()
endfunction()

# Adds the executable fuzz_NAME from these sources, with the engine, the simulator and the oracles.
function(rocefuzz_add_fuzzer name)
  rocefuzz_add_executable(${name} rocefuzz::runtime ${ARGN})
endfunction()

function(rocefuzz_add_executable name runtime)
  if(NOT name MATCHES "^[a-z0-9_-]+$")
    message(FATAL_ERROR "The target name '${name}' may hold only lower-case letters, digits, - and _")
  endif()
  set(name_source ${CMAKE_CURRENT_BINARY_DIR}/fuzz_${name}_name.c)
  set(content "const char rf_target_name[] = \"${name}\";\n")
  if(ROCEFUZZ_FUZZING_ENGINE STREQUAL "-fsanitize=fuzzer")
    # AFL++'s compilers take that flag for their own engine.
    string(APPEND content "#ifndef __AFL_COMPILER\nconst char rf_target_has_libfuzzer[] = \"\";\n#endif\n")
  endif()
  file(CONFIGURE OUTPUT ${name_source} CONTENT "${content}")
  add_executable(fuzz_${name} ${name_source} ${ARGN})
  set_property(GLOBAL APPEND PROPERTY ROCEFUZZ_TARGETS fuzz_${name})
  rocefuzz_sanitize(fuzz_${name})
  # Whole, because oracles register themselves, and a plugin that is loaded later may call anything.
  target_link_libraries(fuzz_${name} PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,${runtime}>"
                        ${ROCEFUZZ_FUZZING_ENGINE})
  set_target_properties(fuzz_${name} PROPERTIES ENABLE_EXPORTS ON)
  if(CMAKE_CXX_COMPILER_LOADED)
    set_target_properties(fuzz_${name} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
endfunction()

# rocefuzz_add_target(NAME [SOURCES file...] [LIBRARIES library...] [MUTATOR object-library])
#
# Adds fuzz_NAME, which runs programs with the plugins of SOURCES linked in, as code under test.
# LIBRARIES are what they need. Inside this project, PROFILE names a file that defines rf_target in
# place of the workload's, and PLUGINS names plugins that are object libraries.
function(rocefuzz_add_target name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "PROFILE;MUTATOR" "SOURCES;LIBRARIES;PLUGINS")
  if(ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "rocefuzz_add_target takes a name, and then SOURCES, LIBRARIES or MUTATOR")
  endif()
  rocefuzz_add_fuzzer(${name} ${ARG_PROFILE})
  if(ARG_SOURCES)
    add_library(fuzz_${name}_plugins OBJECT ${ARG_SOURCES})
    target_link_libraries(fuzz_${name}_plugins PUBLIC rocefuzz::headers ${ARG_LIBRARIES})
    rocefuzz_sanitize(fuzz_${name}_plugins)
    rocefuzz_under_test(fuzz_${name}_plugins)
    list(APPEND ARG_PLUGINS fuzz_${name}_plugins)
  endif()
  set(parts rocefuzz::programs)
  if(NOT ARG_PROFILE)
    list(APPEND parts rocefuzz::workload)
  endif()
  if(NOT ARG_MUTATOR)
    list(APPEND parts rocefuzz::mutator)
  endif()
  list(JOIN parts , parts)
  target_link_libraries(fuzz_${name} PRIVATE ${ARG_PLUGINS} ${ARG_MUTATOR}
                        "$<LINK_LIBRARY:WHOLE_ARCHIVE,${parts}>")
endfunction()
