cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C CXX)

find_package(baton 0.1 REQUIRED)
add_executable(consumer main.cpp)
set_target_properties(consumer PROPERTIES CXX_STANDARD 11 CXX_EXTENSIONS OFF)
target_link_libraries(consumer PRIVATE baton::baton)
