find_library(CMOCKA_LIBRARY cmocka REQUIRED)

# rocefuzz_add_test(NAME SOURCES file... [LIBRARIES library...] [LONG]) adds the cmocka program
# test_NAME. A LONG one is outside the quick set: it runs only under `ctest -C long`.
function(rocefuzz_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 TEST "LONG" "" "SOURCES;LIBRARIES")
  add_executable(test_${name} ${TEST_SOURCES})
  target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(test_${name} PRIVATE ${TEST_LIBRARIES} ${CMOCKA_LIBRARY})
  set_target_properties(test_${name} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  if(TEST_LONG)
    add_test(NAME ${name} COMMAND test_${name} CONFIGURATIONS long)
  else()
    add_test(NAME ${name} COMMAND test_${name})
  endif()
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
