include(GNUInstallDirs)

# The program looks for its QEMU plugin in ../lib/cstrace, so bin and lib are not to be chosen apart.
install(TARGETS cstrace RUNTIME DESTINATION bin)
install(FILES completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME cstrace)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)
install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR} OPTIONAL)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/samples DESTINATION ${CMAKE_INSTALL_DOCDIR})

# The CMake package finds the program from its own place, so the build folder has a copy that works too.
configure_file(cstraceConfig.cmake ${PROJECT_BINARY_DIR}/lib/cmake/cstrace/cstraceConfig.cmake COPYONLY)
install(FILES cstraceConfig.cmake DESTINATION lib/cmake/cstrace)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(cstraceConfigVersion.cmake COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/cstraceConfigVersion.cmake DESTINATION lib/cmake/cstrace)

if(TARGET cstrace_library)
  install(TARGETS cstrace_library EXPORT cstraceTargets LIBRARY DESTINATION lib)
  install(EXPORT cstraceTargets NAMESPACE cstrace:: DESTINATION lib/cmake/cstrace)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/api/include/cstrace DESTINATION include)
  configure_file(cstrace.pc.in cstrace.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/cstrace.pc DESTINATION lib/pkgconfig)
endif()

# Where the distribution's QEMU loads no plugins, `./dev qemu` has put a link to one that does beside the plugin.
install(CODE "file(REAL_PATH \"${PROJECT_BINARY_DIR}/lib/cstrace/qemu-aarch64\" qemu)
              if(EXISTS \"\${qemu}\")
                file(INSTALL \"\${qemu}\" DESTINATION \"\${CMAKE_INSTALL_PREFIX}/lib/cstrace\" TYPE PROGRAM)
              endif()")

# The man page is made from the program's own help, so it must be able to run here.
if(NOT CMAKE_CROSSCOMPILING)
  install(CODE "set(program \"$<TARGET_FILE:cstrace>\")
                set(version ${PROJECT_VERSION})
                set(page \"${CMAKE_CURRENT_BINARY_DIR}/cstrace.1\")")
  install(SCRIPT man_page.cmake)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/cstrace.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The cstrace project")
set(CPACK_PACKAGE_DESCRIPTION "Records Arm CoreSight trace, on hardware or under QEMU, and turns it into listings,
profiles and branch coverage.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
if(CMAKE_CROSSCOMPILING)
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
endif()
if(NOT CSTRACE_STATIC)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS qemu-user)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "gcc-aarch64-linux-gnu, libc6-dev-arm64-cross, libdebuginfod1")
endif()
include(CPack)
