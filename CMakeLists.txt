cmake_minimum_required(VERSION 3.25)
project(blocq VERSION 0.1.0 DESCRIPTION "Exact and fast int8 inference on CPUs" LANGUAGES CXX)

option(BLOCQ_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(BLOCQ_BUILD_BENCHMARKS "Build the microbenchmarks" ${PROJECT_IS_TOP_LEVEL})
option(BLOCQ_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(BLOCQ_BUILD_FUZZERS "Build the libFuzzer targets, as the sanitize preset does" OFF)
option(BLOCQ_BUILD_CLI "Build the blocq program" ON)
option(BLOCQ_BUILD_PYTHON "Build the Python module" OFF)
option(BLOCQ_BUILD_TVM "Build the TVM runtime module" OFF)
option(BLOCQ_BUILD_ONNXRUNTIME "Build the ONNX Runtime plugin" OFF)
option(BLOCQ_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

if(PROJECT_IS_TOP_LEVEL)
  # Never lib64: the program looks for the library in ../lib.
  set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries are installed")
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/layers.cmake)
include(cmake/library.cmake)
include(cmake/private_protobuf.cmake)

# A folder is built if its option is on and it is there.
function(blocq_add_part option folder)
  if(${option} AND EXISTS "${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt")
    add_subdirectory(${folder})
  endif()
endfunction()

if(BLOCQ_BUILD_TESTS)
  enable_testing()
endif()
blocq_add_part(BLOCQ_BUILD_CLI hosts/cli)
blocq_add_part(BLOCQ_BUILD_PYTHON hosts/python)
blocq_add_part(BLOCQ_BUILD_TVM hosts/tvm)
blocq_add_part(BLOCQ_BUILD_ONNXRUNTIME hosts/onnxruntime)

# All that users get, without examples, microbenchmarks and tests.
add_custom_target(blocq_products)
get_directory_property(host_folders SUBDIRECTORIES)
foreach(folder IN LISTS host_folders)
  get_directory_property(host_targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  add_dependencies(blocq_products blocq ${host_targets})
endforeach()

blocq_add_part(BLOCQ_BUILD_EXAMPLES examples)
blocq_add_part(BLOCQ_BUILD_BENCHMARKS bench)
blocq_add_part(BLOCQ_BUILD_TESTS tests)

include(cmake/install.cmake)
