find_package(GTest CONFIG REQUIRED)

# One program per folder of cpp/, named <folder>_test. Tests compile unoptimized, for a quick build.
function(blocq_add_test_program folder)
  file(GLOB sources CONFIGURE_DEPENDS "cpp/${folder}/*.cpp")
  add_executable(${folder}_test ${sources})
  target_include_directories(${folder}_test PRIVATE cpp)
  target_compile_options(${folder}_test PRIVATE -O0)
  target_link_libraries(${folder}_test PRIVATE blocq_internal GTest::gmock GTest::gtest_main)
  add_test(NAME ${folder} COMMAND ${folder}_test WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
endfunction()

file(GLOB test_sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/cpp" cpp/*/*_test.cpp)
list(TRANSFORM test_sources REPLACE "/.*" "" OUTPUT_VARIABLE test_folders)
list(REMOVE_DUPLICATES test_folders)
foreach(folder IN LISTS test_folders)
  blocq_add_test_program(${folder})
endforeach()

add_subdirectory(fuzz)
