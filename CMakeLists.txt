cmake_minimum_required(VERSION 3.16)
project(rocefuzz VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "A software RoCEv2 engine, and a harness that fuzzes it")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

option(ROCEFUZZ_TESTS "Build the tests" ON)

include(cmake/Instrumentation.cmake)

foreach(part engine proto fuzzers triage)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${part}/CMakeLists.txt)
    add_subdirectory(${part})
  endif()
endforeach()

if(ROCEFUZZ_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
