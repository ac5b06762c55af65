# Runs TARGET on a program without steps, and then on each file in CORPUS, which need not exist.

# A program that holds only its version. A target passes over one that is empty.
string(ASCII 8 1 no_steps)
cmake_path(GET TARGET FILENAME name)
set(first ${CMAKE_CURRENT_BINARY_DIR}/${name}-no-steps)
file(WRITE ${first} ${no_steps})
file(GLOB_RECURSE inputs ${CORPUS}/*)

# Under wide address randomization, older sanitizers sometimes crash at start.
execute_process(COMMAND setarch -R true RESULT_VARIABLE refused OUTPUT_QUIET ERROR_QUIET)
if(NOT refused)
  set(fixed_addresses setarch -R)
endif()

execute_process(COMMAND ${CMAKE_COMMAND} -E env ROCEFUZZ_EXPLAIN=1 ${fixed_addresses} ${TARGET}
                        -timeout=60 ${first} ${inputs}
                RESULT_VARIABLE status ERROR_VARIABLE log ECHO_ERROR_VARIABLE)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "${name} fails on the last input that is named above")
elseif(log MATCHES "rocefuzz: refused")
  message(FATAL_ERROR "${CORPUS} holds a file that is no binary program; `rocefuzz encode` makes one")
endif()
