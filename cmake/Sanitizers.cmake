# Builds for finding faults: -DBATON_SANITIZE=address (with UBSan) or -DBATON_SANITIZE=thread.

set(BATON_SANITIZE "" CACHE STRING "Build with sanitizers: address (with UBSan) or thread")
set_property(CACHE BATON_SANITIZE PROPERTY STRINGS "" address thread)
option(BATON_FUZZER "With BATON_SANITIZE=address: instrument for libFuzzer, and build it" OFF)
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

set(CMAKE_BUILD_TYPE Sanitize)
target_compile_options(baton_options INTERFACE ${sanitizers} -g1 -fno-omit-frame-pointer
  "SHELL:-Xclang -fno-pch-timestamp"
  "$<${BATON_IN_BACK_END}:-O1;-fno-math-errno;-fno-trapping-math;-Wno-pass-failed>")
target_compile_definitions(baton_options INTERFACE _GLIBCXX_ASSERTIONS)
target_link_options(baton_options INTERFACE ${sanitizers})

if(BATON_FUZZER)
  target_compile_options(baton_options INTERFACE
    $<$<NOT:${BATON_IN_BACK_END}>:-fsanitize=fuzzer-no-link>)
endif()
