# Writes the `rocefuzz` launcher beside the fuzz targets.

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

set(ROCEFUZZ_PACKAGE_DIR "${CMAKE_CURRENT_SOURCE_DIR}")
configure_file(launcher.in "${PROJECT_BINARY_DIR}/bin/rocefuzz" @ONLY
               FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                                WORLD_READ WORLD_EXECUTE)

set(ROCEFUZZ_PACKAGE_DIR share/python)
configure_file(launcher.in installed/rocefuzz @ONLY)
file(CREATE_LINK ../${ROCEFUZZ_HOME}/bin/rocefuzz ${CMAKE_CURRENT_BINARY_DIR}/rocefuzz SYMBOLIC)
install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/installed/rocefuzz DESTINATION ${ROCEFUZZ_HOME}/bin)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/rocefuzz DESTINATION bin)
install(DIRECTORY rocefuzz DESTINATION ${ROCEFUZZ_HOME}/${ROCEFUZZ_PACKAGE_DIR}
        PATTERN __pycache__ EXCLUDE)
