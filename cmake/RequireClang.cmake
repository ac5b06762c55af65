# Stops with a remedy if the compiler could not build the targets.

string(CONCAT remedy "Install one, as with `apt-get install clang-14 libclang-rt-14-dev llvm-14`, "
              "put its folder (/usr/lib/llvm-14/bin) first on PATH, and configure a new build "
              "folder with a preset, or with -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++.")
foreach(language C CXX)
  set(compiler CMAKE_${language}_COMPILER)
  if(NOT ${compiler}_ID MATCHES Clang OR ${compiler}_VERSION VERSION_LESS 14)
    message(FATAL_ERROR "rocefuzz needs clang 14 or later, and ${${compiler}} is "
                        "${${compiler}_ID} ${${compiler}_VERSION}. ${remedy}")
  endif()
endforeach()

# Distributions ship libFuzzer and the sanitizers apart from the compiler.
include(CheckLinkerFlag)
check_linker_flag(C -fsanitize=undefined ROCEFUZZ_HAVE_COMPILER_RT)
if(NOT ROCEFUZZ_HAVE_COMPILER_RT)
  unset(ROCEFUZZ_HAVE_COMPILER_RT CACHE)
  string(REGEX MATCH "^[0-9]+" major ${CMAKE_C_COMPILER_VERSION})
  message(FATAL_ERROR "${CMAKE_C_COMPILER} has no libFuzzer and no sanitizers. Install them: the "
                      "package is libclang-rt-${major}-dev on Debian and Ubuntu, and compiler-rt "
                      "elsewhere.")
endif()
