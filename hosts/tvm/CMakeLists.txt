find_package(Python 3.9 REQUIRED COMPONENTS Interpreter)
execute_process(COMMAND "${Python_EXECUTABLE}" -m tvm_ffi.config --cmakedir
  OUTPUT_VARIABLE tvm_ffi_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(tvm_ffi CONFIG REQUIRED)

# libtvm_ffi.so needs no search path once installed: the package imports tvm_ffi before it loads this library.
set(package "${PROJECT_BINARY_DIR}/python/blocq/tvm")
add_library(blocq_tvm MODULE src/archive.cpp src/arguments.cpp src/runtime_module.cpp src/settings.cpp)
target_link_libraries(blocq_tvm PRIVATE blocq::blocq tvm_ffi::shared)
set_target_properties(blocq_tvm PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}" INSTALL_RPATH "$ORIGIN/../lib")

# The package in the build tree links to the sources, so that an edit needs no build.
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/blocq/tvm" blocq/tvm/*.py)
foreach(name IN LISTS files)
  cmake_path(GET name PARENT_PATH folder)
  file(MAKE_DIRECTORY "${package}/${folder}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/blocq/tvm/${name}" "${package}/${name}" SYMBOLIC)
endforeach()

install(DIRECTORY blocq DESTINATION . COMPONENT python EXCLUDE_FROM_ALL PATTERN __pycache__ EXCLUDE)
install(TARGETS blocq_tvm LIBRARY DESTINATION blocq/tvm COMPONENT python EXCLUDE_FROM_ALL)
