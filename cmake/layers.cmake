set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${BLOCQ_WARNINGS_AS_ERRORS}>:-Werror>)
# Fusing a multiply and an add only where the code asks for it keeps results the same across compilers.
add_compile_options(-ffp-contract=off -fno-math-errno)

# An object library of a folder's sources. Its headers are included as "<name>/...", and are visible only to the
# layers that depend on it, so an include against the order of the layers fails to compile.
function(blocq_add_layer name folder)
  cmake_parse_arguments(PARSE_ARGV 2 layer "" "OPTIMIZE" "DEPENDS;USES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.cpp")
  set(headers "${PROJECT_BINARY_DIR}/layers/${name}")
  file(MAKE_DIRECTORY "${headers}")
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${folder}" "${headers}/${name}" SYMBOLIC)
  if(NOT sources)
    set(sources "${PROJECT_BINARY_DIR}/layers/empty.cpp")
    file(CONFIGURE OUTPUT "${sources}" CONTENT "")
  endif()

  add_library(blocq_${name} OBJECT ${sources})
  list(TRANSFORM layer_DEPENDS PREPEND blocq_)
  target_include_directories(blocq_${name} PUBLIC "${headers}" "${PROJECT_SOURCE_DIR}/include")
  target_link_libraries(blocq_${name} PUBLIC ${layer_DEPENDS} PRIVATE ${layer_USES})
  target_compile_options(blocq_${name} PRIVATE $<$<CONFIG:Release>:${layer_OPTIMIZE}>)
  set_property(DIRECTORY "${PROJECT_SOURCE_DIR}" APPEND PROPERTY BLOCQ_LAYERS blocq_${name})
endfunction()
