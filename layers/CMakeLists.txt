baton_sources(sources *.cpp *.cu)
add_library(baton_layers STATIC ${sources})
target_link_libraries(baton_layers
  PUBLIC baton_options
  PRIVATE baton::dnnl fmt::fmt OpenMP::OpenMP_CXX)
if(BATON_HAS_CUDA)
  target_link_libraries(baton_layers PRIVATE CUDA::cudart_static CUDA::cublas baton::cudnn)
endif()
