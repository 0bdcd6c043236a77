cmake_minimum_required(VERSION 3.22)
project(baton VERSION 0.1.0 LANGUAGES C CXX)

option(BATON_CUDA "Build the CUDA back end if a toolkit with cuDNN and NCCL is found" ON)
option(BATON_REQUIRE_CUDA "Fail instead of building for the CPU alone" OFF)
option(BATON_TESTS "Build the tests" ON)
option(BATON_WERROR "Treat compiler warnings as errors" OFF)

include(cmake/Compiler.cmake)
include(cmake/Cuda.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(layers)
add_subdirectory(data)
add_subdirectory(parallel)
add_subdirectory(src)

if(BATON_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
