baton_sources(sources *.cpp)
list(REMOVE_ITEM sources main.cpp)
add_library(baton_app STATIC ${sources})
baton_precompile(baton_app)
target_compile_definitions(baton_app PRIVATE BATON_VERSION="${PROJECT_VERSION}")
target_link_libraries(baton_app
  PUBLIC baton_parallel baton_data
  PRIVATE baton::icui18n baton::icuuc baton::xxhash Boost::program_options fmt::fmt
          nlohmann_json::nlohmann_json PkgConfig::httplib baton::leveldb)
target_include_directories(baton_app SYSTEM PRIVATE ${BATON_protozero_INCLUDE_DIR})

add_executable(baton main.cpp)
target_link_libraries(baton PRIVATE baton_app)
