# Writes OUTPUT, a C file that names the commit of SOURCE, and touches it only when that changes.
set(commit unknown)
if(EXISTS ${SOURCE}/.git)
  execute_process(COMMAND git describe --always --dirty --abbrev=12 --exclude=*
                  WORKING_DIRECTORY ${SOURCE} OUTPUT_VARIABLE described RESULT_VARIABLE status
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(status EQUAL 0)
    set(commit ${described})
  endif()
endif()
file(WRITE ${OUTPUT}.new "const char rf_commit[] = \"${commit}\";\n")
configure_file(${OUTPUT}.new ${OUTPUT} COPYONLY)
