# A project of someone else's that uses Blocq, from a Git URL if it is given one and otherwise as installed.
cmake_minimum_required(VERSION 3.25...3.30)
project(consumer LANGUAGES CXX)

if(BLOCQ_URL)
  include(FetchContent)
  FetchContent_Declare(blocq GIT_REPOSITORY "${BLOCQ_URL}" GIT_TAG main
    SOURCE_DIR "${CMAKE_BINARY_DIR}/blocq" BINARY_DIR "${CMAKE_BINARY_DIR}/blocq/build/fetched")
  FetchContent_MakeAvailable(blocq)
else()
  find_package(blocq 0.1 REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE blocq::blocq)
