# The component "cpp": headers, library, program and the files for find_package(blocq) and pkg-config.
include(CMakePackageConfigHelpers)
set(config_folder "${CMAKE_INSTALL_LIBDIR}/cmake/blocq")

install(DIRECTORY include/blocq TYPE INCLUDE COMPONENT cpp)
install(TARGETS blocq EXPORT blocq COMPONENT cpp)
install(EXPORT blocq FILE blocq-config.cmake NAMESPACE blocq:: DESTINATION "${config_folder}" COMPONENT cpp)
write_basic_package_version_file(blocq-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/blocq-config-version.cmake" DESTINATION "${config_folder}" COMPONENT cpp)
# Relative, so that the installed tree can be moved.
file(RELATIVE_PATH prefix_from_pc_file "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
configure_file(cmake/blocq.pc.in blocq.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/blocq.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig" COMPONENT cpp)
install(FILES LICENSE TYPE DOC COMPONENT cpp)
if(TARGET blocq_cli)
  install(TARGETS blocq_cli COMPONENT cpp)
endif()
