include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/hodcart)
configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/hodcartConfig.cmake.in
  ${PROJECT_BINARY_DIR}/hodcartConfig.cmake INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/hodcartConfigVersion.cmake
  COMPATIBILITY SameMinorVersion)  # A minor release may ask for an upgrade step.
install(EXPORT hodcart NAMESPACE hodcart:: FILE hodcartTargets.cmake DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/hodcartConfig.cmake
  ${PROJECT_BINARY_DIR}/hodcartConfigVersion.cmake ${CMAKE_CURRENT_LIST_DIR}/FileLibraries.cmake
  ${CMAKE_CURRENT_LIST_DIR}/ImageLibraries.cmake ${CMAKE_CURRENT_LIST_DIR}/TableLibraries.cmake
  ${CMAKE_CURRENT_LIST_DIR}/TextLibraries.cmake ${CMAKE_CURRENT_LIST_DIR}/Libtorch.cmake
  ${CMAKE_CURRENT_LIST_DIR}/AudioLibraries.cmake DESTINATION ${package_dir})
install(FILES LICENSE TYPE DOC)
