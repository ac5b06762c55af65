include(cmake/RequireCMake.cmake)
cmake_minimum_required(VERSION 3.25)
project(rocefuzz VERSION 0.2.0 LANGUAGES C CXX
        DESCRIPTION "A software RoCEv2 engine, and a harness that fuzzes it")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

option(ROCEFUZZ_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})

include(cmake/RequireClang.cmake)
include(cmake/Instrumentation.cmake)
include(cmake/AddTarget.cmake)
include(cmake/AddVerbsFuzzer.cmake)
include(cmake/Install.cmake)

if(ROCEFUZZ_TESTS)
  enable_testing()
endif()

add_subdirectory(engine)
add_subdirectory(proto)
add_subdirectory(fuzzers)
add_subdirectory(triage)
rocefuzz_install_project()

if(ROCEFUZZ_TESTS)
  add_subdirectory(tests)
endif()
