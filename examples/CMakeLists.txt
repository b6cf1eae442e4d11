# This folder also builds alone, against an unpacked Blocq: cmake -S examples -B out -DCMAKE_PREFIX_PATH=...
cmake_minimum_required(VERSION 3.25)
project(blocq_examples LANGUAGES CXX)

if(NOT TARGET blocq::blocq)
  find_package(blocq CONFIG REQUIRED)
endif()
find_package(JPEG)
find_package(PNG)

if(JPEG_FOUND AND PNG_FOUND)
  add_executable(classify classify.cpp photo.cpp)
  target_link_libraries(classify PRIVATE blocq::blocq JPEG::JPEG PNG::PNG)
else()
  message(STATUS "The classify example needs libjpeg and libpng, so it is not built")
endif()
