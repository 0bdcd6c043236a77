baton_sources(sources *.cpp *.cu)
list(FILTER sources EXCLUDE REGEX "/hopper/")
add_library(baton_layers STATIC ${sources})
baton_precompile(baton_layers)
target_link_libraries(baton_layers
  PUBLIC baton_options
  PRIVATE baton::dnnl fmt::fmt OpenMP::OpenMP_CXX)
if(BATON_HAS_CUDA)
  target_link_libraries(baton_layers PRIVATE CUDA::cudart_static CUDA::cublas CUDA::cublasLt
    baton::cudnn)

  # These kernels use instructions that only compute capability 9.0 has, and run nowhere else.
  baton_sources(hopper_kernels backend/cuda/hopper/*.cu)
  add_library(baton_hopper OBJECT ${hopper_kernels})
  set_target_properties(baton_hopper PROPERTIES CUDA_ARCHITECTURES OFF)
  target_compile_options(baton_hopper PRIVATE
    -gencode=arch=compute_90a,code=sm_90a --expt-relaxed-constexpr)
  target_link_libraries(baton_hopper PRIVATE baton_options)
  target_sources(baton_layers PRIVATE $<TARGET_OBJECTS:baton_hopper>)
endif()

# GCC turns comparisons and square roots into vector code only if it may ignore errno and traps.
# Neither flag changes a result.
baton_sources(cpu_kernels backend/cpu/*.cpp)
set_source_files_properties(${cpu_kernels} PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_OPTIONS "$<$<CONFIG:Release,Quick>:-O3>;-fno-math-errno;-fno-trapping-math")
