# Looks for CUDA, cuDNN and NCCL, and sets BATON_HAS_CUDA.

include(${CMAKE_CURRENT_LIST_DIR}/CudaArchitectures.cmake)

set(BATON_HAS_CUDA OFF)
unset(BATON_WHY_NO_CUDA CACHE)

macro(baton_without_cuda reason)
  if(BATON_REQUIRE_CUDA)
    message(FATAL_ERROR "BATON_REQUIRE_CUDA is on, but ${reason}")
  endif()
  message(STATUS "Baton: building for the CPU only, because ${reason}")
  if(BATON_CUDA)
    set(BATON_WHY_NO_CUDA "${reason}" CACHE INTERNAL "For the warning in recipes/setup.sh")
  endif()
  return()
endmacro()

if(NOT BATON_CUDA)
  baton_without_cuda("BATON_CUDA is off")
endif()

find_package(CUDAToolkit QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  baton_without_cuda("no CUDA toolkit was found (set CUDAToolkit_ROOT if there is one)")
endif()
if(CUDAToolkit_VERSION VERSION_LESS 12.5)
  baton_without_cuda("CUDA ${CUDAToolkit_VERSION} is older than 12.5")
endif()

foreach(name cudnn nccl)
  string(TOUPPER ${name} upper)
  set(roots ${${upper}_ROOT} $ENV{${upper}_ROOT})
  find_path(${upper}_INCLUDE_DIR ${name}.h
    HINTS ${roots} ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include)
  find_library(${upper}_LIBRARY ${name}
    HINTS ${roots} ${CUDAToolkit_LIBRARY_DIR} PATH_SUFFIXES lib lib64)
  if(NOT ${upper}_INCLUDE_DIR OR NOT ${upper}_LIBRARY)
    baton_without_cuda("${name} was not found (install it, or set ${upper}_ROOT)")
  endif()
  add_library(baton::${name} UNKNOWN IMPORTED)
  set_target_properties(baton::${name} PROPERTIES
    IMPORTED_LOCATION ${${upper}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${upper}_INCLUDE_DIR})
endforeach()

baton_library_fault(fault "${CUDNN_INCLUDE_DIR}" "${NCCL_INCLUDE_DIR}")
if(fault)
  # Or the next attempt would not look again.
  foreach(found CUDNN_INCLUDE_DIR CUDNN_LIBRARY NCCL_INCLUDE_DIR NCCL_LIBRARY)
    unset(${found} CACHE)
  endforeach()
  baton_without_cuda("${fault}")
endif()

baton_toolkit_architectures(known ${CUDAToolkit_NVCC_EXECUTABLE})
baton_usual_architectures(BATON_USUAL_ARCHITECTURES "${known}")
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # Not cached, so that configuring again follows a new card or toolkit.
  baton_present_architectures(CMAKE_CUDA_ARCHITECTURES "${known}" ${CUDAToolkit_VERSION})
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
enable_language(CUDA)
if(CMAKE_VERSION VERSION_LESS 3.25.2)
  # These versions do not know that nvcc has C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  list(APPEND CMAKE_CUDA_COMPILE_FEATURES cuda_std_20)
endif()
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)

set(BATON_HAS_CUDA ON)
target_compile_definitions(baton_options INTERFACE BATON_HAS_CUDA)
message(STATUS "Baton: CUDA ${CUDAToolkit_VERSION} for architectures ${CMAKE_CUDA_ARCHITECTURES}")
