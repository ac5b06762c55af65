# Fuzzing programs as they are: the target that `rocefuzz make-target` copies, the library that it
# loads into each program, and what rocefuzz-cc links into them.

if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  message(STATUS "Fuzzing whole programs is left out: it needs x86-64")
  return()
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/rocefuzz)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/rocefuzz)

# These go into programs that have no sanitizer or coverage of ours, or have their own.
function(rocefuzz_for_programs target)
  target_link_libraries(${target} PRIVATE rocefuzz_headers)
  rocefuzz_plain(${target})
  target_compile_options(${target} PRIVATE -fvisibility=hidden -fno-profile-instr-generate
                         -fno-coverage-mapping)
  target_link_options(${target} PRIVATE -fno-profile-instr-generate)
endfunction()

execute_process(COMMAND ${CMAKE_C_COMPILER} -dM -E -include sys/syscall.h -x c /dev/null
                OUTPUT_VARIABLE macros COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "define __NR_[a-z0-9_]+ [0-9]+" calls "${macros}")
list(TRANSFORM calls REPLACE "define __NR_(.+) (.+)" "[\\2] = \"\\1\",")
list(JOIN calls "\n" calls)
file(CONFIGURE OUTPUT call_names.inc CONTENT "${calls}\n")

file(GLOB preload_sources CONFIGURE_DEPENDS preload/*.c)
add_library(rocefuzz-process MODULE ${preload_sources} ../hosts.c ../../sim/addresses.c
            ${shim}/provider.c)
set_target_properties(rocefuzz-process PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
rocefuzz_verbs_options(rocefuzz-process)
rocefuzz_for_programs(rocefuzz-process)
target_include_directories(rocefuzz-process PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(rocefuzz-process PRIVATE -fno-builtin -ffunction-sections -fexceptions
                       -fno-stack-protector)
target_link_options(rocefuzz-process PRIVATE -static-libgcc
                    LINKER:--gc-sections,--exclude-libs,ALL,-z,initfirst,-z,now)
target_link_libraries(rocefuzz-process PRIVATE ${CMAKE_DL_LIBS} pthread)

add_library(rocefuzz-cc-runtime STATIC cc/runtime.c)
rocefuzz_for_programs(rocefuzz-cc-runtime)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(rocefuzz-programs ${sources})
rocefuzz_verbs_options(rocefuzz-programs)
set(parts rocefuzz::verbs_runtime,rocefuzz::programs,rocefuzz::mutator)
target_link_libraries(rocefuzz-programs PRIVATE rocefuzz_sides "$<LINK_LIBRARY:WHOLE_ARCHIVE,${parts}>"
                      ${ROCEFUZZ_FUZZING_ENGINE})
set_target_properties(rocefuzz-programs PROPERTIES ENABLE_EXPORTS ON LINKER_LANGUAGE CXX)
add_dependencies(rocefuzz-programs rocefuzz-process)
set(library ${CMAKE_CURRENT_BINARY_DIR}/librocefuzz-process.so)
set_source_files_properties(launch.c PROPERTIES OBJECT_DEPENDS ${library}
                            COMPILE_DEFINITIONS RF_SP_LIBRARY="${library}")

install(TARGETS rocefuzz-programs rocefuzz-cc-runtime DESTINATION ${ROCEFUZZ_HOME}/lib/rocefuzz)
