# `cpack --config build/asan/CPackConfig.cmake` makes the Debian package.

string(REGEX MATCH "^[0-9]+" clang_major ${CMAKE_C_COMPILER_VERSION})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_CONTACT "The rocefuzz project" CACHE STRING "The package's maintainer field")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
    GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "llvm, python3 (>= 3.9), python3-jinja2, python3-matplotlib, python3-protobuf, python3-rich, python3-zstandard")
# What it takes to build a target of one's own, and to run programs under `rocefuzz exec`.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS
    "clang-${clang_major}, libclang-rt-${clang_major}-dev, cmake, libdeflate-dev, libprotobuf-c-dev, libibverbs-dev, librdmacm-dev, ibverbs-providers, gdb")
include(CPack)
