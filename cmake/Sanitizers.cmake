# Builds for finding faults: -DBATON_SANITIZE=address (with UBSan) or -DBATON_SANITIZE=thread.

set(BATON_SANITIZE "" CACHE STRING "Build with sanitizers: address (with UBSan) or thread")
set_property(CACHE BATON_SANITIZE PROPERTY STRINGS "" address thread)
set(BATON_HAS_LIBFUZZER OFF)
if(NOT BATON_SANITIZE)
  return()
endif()

if(BATON_SANITIZE STREQUAL "address")
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
elseif(BATON_SANITIZE STREQUAL "thread")
  set(sanitizers -fsanitize=thread)
else()
  message(FATAL_ERROR "BATON_SANITIZE is address or thread, not ${BATON_SANITIZE}")
endif()
# GCC's OpenMP hides its synchronisation from ThreadSanitizer, and GCC has no libFuzzer.
if(BATON_CUDA OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "BATON_SANITIZE needs -DBATON_CUDA=OFF and -DCMAKE_CXX_COMPILER=clang++")
endif()

# Only the back ends are optimised. The rest takes longer to optimise than to run.
set(CMAKE_BUILD_TYPE Sanitize)
set(optimised $<IN_LIST:$<TARGET_PROPERTY:NAME>,baton_layers$<SEMICOLON>baton_reference>)
target_compile_options(baton_options INTERFACE ${sanitizers} -g1 -fno-omit-frame-pointer
  "$<${optimised}:-O1;-fno-math-errno;-fno-trapping-math;-Wno-pass-failed>")
target_compile_definitions(baton_options INTERFACE _GLIBCXX_ASSERTIONS)
target_link_options(baton_options INTERFACE ${sanitizers})

if(BATON_SANITIZE STREQUAL "address")
  set(BATON_HAS_LIBFUZZER ON)
  target_compile_options(baton_options INTERFACE $<$<NOT:${optimised}>:-fsanitize=fuzzer-no-link>)
endif()

# Without optimisation, most of the compiler's time would go into reading these again and again.
set(headers algorithm array atomic chrono cmath condition_variable deque filesystem fstream
  functional map memory mutex numeric optional random set span sstream string thread unordered_map
  variant vector fmt/format.h)
list(TRANSFORM headers REPLACE "(.+)" "<\\1>")
target_precompile_headers(baton_options INTERFACE ${headers})
set(CMAKE_CXX_COMPILER_LAUNCHER "")
