# From Python 3.12 on, the module keeps to the stable ABI, and so serves every later Python too.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy
  OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG REQUIRED)

set(package "${PROJECT_BINARY_DIR}/python/blocq")
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(blocq_python STABLE_ABI NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN blocq ${sources})
target_link_libraries(blocq_python PRIVATE blocq::blocq Python::NumPy)
set_target_properties(blocq_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "${package}" INSTALL_RPATH "$ORIGIN/lib")

# The package in the build tree links to the sources, so that an edit needs no build.
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/blocq"
  blocq/*.py blocq/*.pyi blocq/py.typed)
foreach(name IN LISTS files)
  cmake_path(GET name PARENT_PATH folder)
  file(MAKE_DIRECTORY "${package}/${folder}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/blocq/${name}" "${package}/${name}" SYMBOLIC)
endforeach()

# In a wheel, the library and the program live inside the package, in lib/ and bin/.
install(DIRECTORY blocq DESTINATION . COMPONENT python EXCLUDE_FROM_ALL PATTERN __pycache__ EXCLUDE)
install(TARGETS blocq_python LIBRARY DESTINATION blocq COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS blocq LIBRARY DESTINATION blocq/lib COMPONENT python EXCLUDE_FROM_ALL NAMELINK_SKIP)
if(TARGET blocq_cli)
  install(TARGETS blocq_cli RUNTIME DESTINATION blocq/bin COMPONENT python EXCLUDE_FROM_ALL)
endif()
