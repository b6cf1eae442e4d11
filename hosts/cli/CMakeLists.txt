find_package(CLI11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

# The page's style sheet becomes a string literal.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS views/page.css)
file(READ views/page.css style)
file(CONFIGURE OUTPUT generated/page_css.inc CONTENT [[R"css(@style@)css"]] @ONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(blocq_cli ${sources})
target_include_directories(blocq_cli PRIVATE . "${CMAKE_CURRENT_BINARY_DIR}/generated")
target_link_libraries(blocq_cli PRIVATE blocq::blocq CLI11::CLI11 nlohmann_json::nlohmann_json Threads::Threads)
target_compile_options(blocq_cli PRIVATE $<$<CONFIG:Release>:-O1>)
set_target_properties(blocq_cli PROPERTIES OUTPUT_NAME blocq INSTALL_RPATH "$ORIGIN/../lib")
