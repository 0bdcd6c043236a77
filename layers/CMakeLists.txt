baton_sources(sources *.cpp *.cu)
add_library(baton_layers STATIC ${sources})
target_link_libraries(baton_layers
  PUBLIC baton_options
  PRIVATE baton::dnnl fmt::fmt OpenMP::OpenMP_CXX)
if(BATON_HAS_CUDA)
  target_link_libraries(baton_layers PRIVATE CUDA::cudart_static CUDA::cublas baton::cudnn)
endif()

# GCC turns comparisons and square roots into vector code only if it may ignore errno and traps.
# Neither flag changes a result.
baton_sources(cpu_kernels backend/cpu/*.cpp)
set_source_files_properties(${cpu_kernels} PROPERTIES
  COMPILE_OPTIONS "$<$<CONFIG:Release>:-O3>;-fno-math-errno;-fno-trapping-math")
