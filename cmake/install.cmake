# The component "cpp": headers, library, program and the files for find_package(blocq).
include(CMakePackageConfigHelpers)
set(config_folder "${CMAKE_INSTALL_LIBDIR}/cmake/blocq")

install(DIRECTORY include/blocq TYPE INCLUDE COMPONENT cpp)
install(TARGETS blocq EXPORT blocq COMPONENT cpp)
install(EXPORT blocq FILE blocq-config.cmake NAMESPACE blocq:: DESTINATION "${config_folder}" COMPONENT cpp)
write_basic_package_version_file(blocq-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/blocq-config-version.cmake" DESTINATION "${config_folder}" COMPONENT cpp)
install(FILES LICENSE TYPE DOC COMPONENT cpp)
if(TARGET blocq_cli)
  install(TARGETS blocq_cli COMPONENT cpp)
endif()
