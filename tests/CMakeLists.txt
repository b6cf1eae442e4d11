find_package(GTest CONFIG REQUIRED)

# A process has one instruction set, so each gets a run of its own.
function(blocq_add_test_per_isa folder)
  foreach(isa IN ITEMS sse41 avx2 avx2_vnni avx512_core avx512_core_vnni avx512_core_amx)
    add_test(NAME ${folder}_${isa} COMMAND ${folder}_test WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
    set_tests_properties(${folder}_${isa} PROPERTIES ENVIRONMENT BLOCQ_TEST_ISA=${isa} SKIP_RETURN_CODE 77)
  endforeach()
  # Every cap below AMX turns bfloat16 off.
  add_test(NAME ${folder}_bfloat16 COMMAND ${folder}_test --gtest_filter=FastPrecision.*)
endfunction()

# One program per folder of cpp/, named <folder>_test. Tests compile unoptimized, for a quick build.
function(blocq_add_test_program folder)
  file(GLOB sources CONFIGURE_DEPENDS "cpp/${folder}/*.cpp")
  add_executable(${folder}_test ${sources})
  target_include_directories(${folder}_test PRIVATE cpp)
  target_compile_options(${folder}_test PRIVATE -O0)
  target_link_libraries(${folder}_test PRIVATE blocq_internal GTest::gmock GTest::gtest_main)
  if(folder STREQUAL "integration" AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    blocq_add_test_per_isa(${folder})
  else()
    add_test(NAME ${folder} COMMAND ${folder}_test WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  endif()
endfunction()

file(GLOB test_sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/cpp" cpp/*/*_test.cpp)
list(TRANSFORM test_sources REPLACE "/.*" "" OUTPUT_VARIABLE test_folders)
list(REMOVE_DUPLICATES test_folders)
foreach(folder IN LISTS test_folders)
  blocq_add_test_program(${folder})
endforeach()

# A survey takes a serialized model, which its test writes.
target_link_libraries(import_test PRIVATE ONNX::onnx protobuf::libprotobuf)

# The plain loops that the kernels are checked against would otherwise take most of the time.
set_source_files_properties(cpp/integration/conv_problem.cpp cpp/integration/matrix_problems.cpp
  cpp/integration/contract.cpp cpp/integration/exact_bytes.cpp cpp/integration/problem.cpp
  cpp/integration/random.cpp cpp/integration/blockwise_test.cpp PROPERTIES COMPILE_OPTIONS -O1)

add_subdirectory(fuzz)
