baton_sources(sources *.cpp)
add_library(baton_parallel STATIC ${sources})
baton_precompile(baton_parallel)
target_link_libraries(baton_parallel
  PUBLIC baton_layers Threads::Threads
  PRIVATE baton::gloo Boost::headers fmt::fmt nlohmann_json::nlohmann_json)
if(BATON_HAS_CUDA)
  target_link_libraries(baton_parallel PRIVATE CUDA::cudart_static baton::nccl)
endif()
