baton_sources(sources *.cpp)
add_library(baton_data STATIC ${sources})
target_link_libraries(baton_data
  PUBLIC baton_options Threads::Threads
  PRIVATE baton::sentencepiece baton::sentencepiece_train baton::utf8proc baton::xxhash fmt::fmt
          ZLIB::ZLIB)
