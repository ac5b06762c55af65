# An installation keeps a copy of the build folder's bin/, lib/ and share/ under lib/rocefuzz/, so
# the command finds its parts in the same way in both, and the targets' names stay out of PATH.

include(CMakePackageConfigHelpers)
set(ROCEFUZZ_HOME lib/rocefuzz)

# Installs targets that the command, or a user's target, needs.
function(rocefuzz_install)
  install(TARGETS ${ARGN} RUNTIME DESTINATION ${ROCEFUZZ_HOME}/bin
          LIBRARY DESTINATION ${ROCEFUZZ_HOME}/lib ARCHIVE DESTINATION ${ROCEFUZZ_HOME}/lib)
endfunction()

# Installs what belongs to no single folder, and sets up the package.
macro(rocefuzz_install_project)
  install(DIRECTORY engine/include/roce fuzzers/include/rocefuzz DESTINATION include)
  install(DIRECTORY corpus proto DESTINATION ${ROCEFUZZ_HOME}/share/rocefuzz
          PATTERN CMakeLists.txt EXCLUDE)
  install(FILES ${PROJECT_BINARY_DIR}/share/rocefuzz/program.desc
          DESTINATION ${ROCEFUZZ_HOME}/share/rocefuzz)
  install(DIRECTORY docs/ DESTINATION share/doc/rocefuzz FILES_MATCHING PATTERN *.md PATTERN *.svg)
  install(DIRECTORY examples DESTINATION share/doc/rocefuzz)
  install(FILES CHANGELOG.md DESTINATION share/doc/rocefuzz)
  install(FILES docs/rocefuzz.1 DESTINATION share/man/man1)

  set(generated ${PROJECT_BINARY_DIR}/package)
  configure_package_config_file(cmake/rocefuzzConfig.cmake.in ${generated}/rocefuzzConfig.cmake
                                INSTALL_DESTINATION lib/cmake/rocefuzz)
  write_basic_package_version_file(${generated}/rocefuzzConfigVersion.cmake
                                   COMPATIBILITY AnyNewerVersion)
  install(FILES ${generated}/rocefuzzConfig.cmake ${generated}/rocefuzzConfigVersion.cmake
                cmake/AddTarget.cmake cmake/AddVerbsFuzzer.cmake cmake/Replay.cmake
                cmake/RequireCMake.cmake
          DESTINATION lib/cmake/rocefuzz)
  foreach(module roce rocefuzz)
    configure_file(cmake/${module}.pc.in ${generated}/${module}.pc @ONLY)
    install(FILES ${generated}/${module}.pc DESTINATION lib/pkgconfig)
  endforeach()

  if(PROJECT_IS_TOP_LEVEL)
    include(cmake/Package.cmake)
  endif()
endmacro()
