# CMake's own message would not say where to get a newer one.
if(CMAKE_VERSION VERSION_LESS 3.25)
  message(FATAL_ERROR "rocefuzz needs CMake 3.25 or later, and this is ${CMAKE_VERSION}. Put a "
                      "newer one first on PATH: `pip install --user cmake` installs one in "
                      "~/.local/bin, without root, and cmake.org has binaries.")
endif()
