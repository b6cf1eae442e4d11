# This folder also builds alone, against an unpacked Blocq: cmake -S examples -B out -DCMAKE_PREFIX_PATH=...
cmake_minimum_required(VERSION 3.25)
project(blocq_examples LANGUAGES C CXX)

if(NOT TARGET blocq::blocq)
  find_package(blocq CONFIG REQUIRED)
endif()

add_executable(digits digits.c)
set_target_properties(digits PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(digits PRIVATE blocq::blocq)

find_package(JPEG)
find_package(PNG)

if(JPEG_FOUND AND PNG_FOUND)
  add_executable(classify classify.cpp photo.cpp)
  target_link_libraries(classify PRIVATE blocq::blocq JPEG::JPEG PNG::PNG)
else()
  message(STATUS "The classify example needs libjpeg and libpng, so it is not built")
endif()
