cmake_minimum_required(VERSION 3.22)
project(baton VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "Trains LSTM translation models on one GPU, on several, or on a CPU")

option(BATON_CUDA "Build the CUDA back end if a toolkit with cuDNN and NCCL is found" ON)
option(BATON_REQUIRE_CUDA "Fail instead of building for the CPU alone" OFF)
option(BATON_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(BATON_PYTHON "Build the Python package, which needs nanobind" OFF)
option(BATON_WERROR "Treat compiler warnings as errors" OFF)

include(cmake/Compiler.cmake)
include(cmake/Sanitizers.cmake)
include(cmake/Cuda.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(layers)
add_subdirectory(data)
add_subdirectory(parallel)
add_subdirectory(src)
if(BATON_PYTHON)
  add_subdirectory(python)
endif()
include(cmake/Install.cmake)

if(BATON_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
