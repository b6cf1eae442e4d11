# Configures only on a machine that has Blocq's build dependencies. The build backend for pip asks it.
cmake_minimum_required(VERSION 3.25)
project(blocq_probe LANGUAGES CXX)

include(../dependencies.cmake)
find_package(CLI11 CONFIG REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
