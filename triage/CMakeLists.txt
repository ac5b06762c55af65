# Writes the launchers of `rocefuzz` and the compilers beside the fuzz targets.

# The first python3 on PATH is often a virtual environment that lacks the distribution's packages.
function(rocefuzz_check_python result candidate)
  execute_process(
    COMMAND "${candidate}" -I -c
            "import sys, google.protobuf, jinja2, rich; sys.exit(sys.version_info < (3, 9))"
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_program(ROCEFUZZ_PYTHON NAMES python3 HINTS /usr/bin VALIDATOR rocefuzz_check_python
             DOC "Python 3.9 or later, with protobuf, rich and Jinja2")
if(NOT ROCEFUZZ_PYTHON)
  message(WARNING "The rocefuzz command is left out: it needs Python 3.9 or later with protobuf, "
                  "rich and Jinja2, and no python3 here is that. Run ci/setup, or name such a "
                  "Python with -DROCEFUZZ_PYTHON=PATH.")
  return()
endif()

# Writes a launcher for the build folder, and one for the installation.
function(rocefuzz_add_launcher name template)
  set(ROCEFUZZ_PACKAGE_DIR "${CMAKE_CURRENT_SOURCE_DIR}")
  configure_file(${template} "${PROJECT_BINARY_DIR}/bin/${name}" @ONLY
                 FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                                  WORLD_READ WORLD_EXECUTE)
  set(ROCEFUZZ_PACKAGE_DIR share/python)
  configure_file(${template} installed/${name} @ONLY)
  file(CREATE_LINK ../${ROCEFUZZ_HOME}/bin/${name} ${CMAKE_CURRENT_BINARY_DIR}/${name} SYMBOLIC)
  install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/installed/${name} DESTINATION ${ROCEFUZZ_HOME}/bin)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name} DESTINATION bin)
endfunction()

rocefuzz_add_launcher(rocefuzz launcher.in)
if(TARGET rocefuzz-cc-runtime)
  set(variable ROCEFUZZ_CC)
  set(clang ${CMAKE_C_COMPILER})
  rocefuzz_add_launcher(rocefuzz-cc compiler.in)
  set(variable ROCEFUZZ_CXX)
  set(clang ${CMAKE_CXX_COMPILER})
  rocefuzz_add_launcher(rocefuzz-c++ compiler.in)
endif()
install(DIRECTORY rocefuzz DESTINATION ${ROCEFUZZ_HOME}/share/python
        PATTERN __pycache__ EXCLUDE)
