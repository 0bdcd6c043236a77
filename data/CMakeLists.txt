baton_sources(sources *.cpp)
add_library(baton_data STATIC ${sources})
# Every byte of a corpus goes through a loop there, which GCC makes vector code of only at -O3.
set_source_files_properties(text/vietnamese.cpp PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:-O3>")
baton_precompile(baton_data)
target_link_libraries(baton_data
  PUBLIC baton_options Threads::Threads
  PRIVATE baton::archive baton::csv baton::expat baton::icui18n baton::icuuc
          nlohmann_json::nlohmann_json baton::sentencepiece baton::sentencepiece_train baton::xxhash fmt::fmt
          ZLIB::ZLIB)
