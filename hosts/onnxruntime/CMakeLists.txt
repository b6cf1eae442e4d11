# The plugin needs ONNX Runtime's headers alone: the host hands it the API when it is loaded.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h REQUIRED
  HINTS ENV BLOCQ_ONNXRUNTIME_INCLUDE PATH_SUFFIXES onnxruntime onnxruntime/core/session)

set(package "${PROJECT_BINARY_DIR}/python/onnxruntime_ep_blocq")
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(onnxruntime_ep_blocq MODULE ${sources})
target_include_directories(onnxruntime_ep_blocq SYSTEM PRIVATE "${ONNXRUNTIME_INCLUDE_DIR}" "${XXHASH_INCLUDE_DIR}")
target_compile_definitions(onnxruntime_ep_blocq PRIVATE ORT_API_MANUAL_INIT)
target_compile_options(onnxruntime_ep_blocq PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(onnxruntime_ep_blocq PRIVATE blocq::blocq)
# Blocq's threads outlive a session, so the code that they run must stay when the host unloads the plugin.
target_link_options(onnxruntime_ep_blocq PRIVATE "LINKER:-z,nodelete"
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
# Blocq's library is beside the plugin in the C++ archive, and in the package blocq in a wheel.
set_target_properties(onnxruntime_ep_blocq PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${package}" INSTALL_RPATH "$ORIGIN;$ORIGIN/../blocq/lib")

file(MAKE_DIRECTORY "${package}")
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/onnxruntime_ep_blocq/__init__.py" "${package}/__init__.py" SYMBOLIC)

install(TARGETS onnxruntime_ep_blocq LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}" COMPONENT cpp)
install(TARGETS onnxruntime_ep_blocq LIBRARY DESTINATION onnxruntime_ep_blocq COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY onnxruntime_ep_blocq DESTINATION . COMPONENT python EXCLUDE_FROM_ALL PATTERN __pycache__ EXCLUDE)
