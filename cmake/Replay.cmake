# Runs TARGET on a program without steps, and then on each file in CORPUS, which need not exist
# unless CORPUS_IS_NAMED.

# Under wide address randomization, older sanitizers sometimes crash at start.
execute_process(COMMAND setarch -R true RESULT_VARIABLE refused OUTPUT_QUIET ERROR_QUIET)
if(NOT refused)
  set(fixed_addresses setarch -R)
endif()
cmake_path(GET TARGET FILENAME name)
set(ENV{ROCEFUZZ_EXPLAIN} 1)
foreach(sanitizer ASAN UBSAN)
  set(ENV{${sanitizer}_OPTIONS} "$ENV{${sanitizer}_OPTIONS}:exitcode=1:halt_on_error=1")
endforeach()

# Sets `log`, and ends the script if an input gives a finding.
macro(replay)
  execute_process(COMMAND ${fixed_addresses} ${TARGET} -timeout=60 ${ARGN}
                  RESULT_VARIABLE status ERROR_VARIABLE log ECHO_ERROR_VARIABLE)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${name} fails on the input that is named last above")
  endif()
endmacro()

# A program that holds only its version. A target passes over one that is empty.
string(ASCII 8 1 no_steps)
set(first ${CMAKE_CURRENT_BINARY_DIR}/${name}-no-steps)
file(WRITE ${first} ${no_steps})
replay(${first})
if(log MATCHES "rocefuzz: (side failed|cut short): ([^\n]*)")
  message(FATAL_ERROR "${name} does not pass a run without any fault, so it tests nothing: "
                      "${CMAKE_MATCH_2}. Its own output is above.")
endif()

# A bracket in the folder's name would be taken for a pattern, and match nothing.
string(REGEX REPLACE "[][*?]" "[\\0]" folder "${CORPUS}")
file(GLOB_RECURSE inputs FOLLOW_SYMLINKS "${folder}/*")
list(FILTER inputs EXCLUDE REGEX "/\\.(gitkeep|gitignore|gitattributes|DS_Store)$")
if(EXISTS "${CORPUS}" AND NOT IS_DIRECTORY "${CORPUS}")
  set(inputs "${CORPUS}")
endif()
if(inputs)
  replay(${inputs})
  if(log MATCHES "rocefuzz: refused: ([^\n]*)")
    message(FATAL_ERROR "${name} refuses a file in ${CORPUS}: ${CMAKE_MATCH_1}. It takes binary "
                        "programs, which `rocefuzz encode` makes.")
  endif()
elseif(CORPUS_IS_NAMED AND NOT IS_DIRECTORY "${CORPUS}")
  message(FATAL_ERROR "${CORPUS} does not exist, so none of its inputs is replayed")
endif()
