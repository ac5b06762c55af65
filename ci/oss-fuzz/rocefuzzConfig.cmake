# What find_package(rocefuzz) finds under build-targets. OSS-Fuzz wants all code built with its own
# compiler and flags, so this builds rocefuzz inside the project.

# OSS-Fuzz's targets are linked as C++.
enable_language(CXX)
if(NOT TARGET rocefuzz::headers)
  add_subdirectory(${CMAKE_CURRENT_LIST_DIR}/../.. ${CMAKE_BINARY_DIR}/_deps/rocefuzz-build)
endif()
