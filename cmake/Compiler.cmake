# Language level, build types, warnings, precompiled headers, and the finding of sources.

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

find_program(BATON_CCACHE ccache)
if(BATON_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Without the sloppiness, ccache passes over every file that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER
    env CCACHE_DEPEND=1 CCACHE_SLOPPINESS=pch_defines,time_macros ${BATON_CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${BATON_CCACHE})
endif()

add_library(baton_options INTERFACE)
target_include_directories(baton_options INTERFACE ${PROJECT_SOURCE_DIR})
# Operations are aggregates whose unused fields are left out on purpose.
target_compile_options(baton_options INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers>
  $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers>)
if(BATON_WERROR)
  target_compile_options(baton_options INTERFACE
    $<$<COMPILE_LANGUAGE:CXX>:-Werror>
    $<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings -Xcompiler=-Werror>)
endif()

# The build types Quick and Sanitize optimise only the back ends. The rest takes longer to optimise
# than to run in a test.
set(BATON_IN_BACK_END $<IN_LIST:$<TARGET_PROPERTY:NAME>,baton_layers$<SEMICOLON>baton_reference>)
target_compile_options(baton_options INTERFACE
  $<$<AND:$<CONFIG:Quick>,$<COMPILE_LANGUAGE:CXX>,${BATON_IN_BACK_END}>:-O2>)

# Half of the compiler's time would go into reading these again and again. Further headers may
# follow the target's name. .ci/lint works without them, and so finds a missing #include.
function(baton_precompile target)
  set(headers algorithm array atomic chrono cmath condition_variable deque filesystem fstream
    functional future map memory mutex numeric optional random set span sstream string thread
    unordered_map variant vector fmt/format.h ${ARGN})
  list(TRANSFORM headers REPLACE "(.+)" "$<$<COMPILE_LANGUAGE:CXX>:<\\1$<ANGLE-R>>")
  target_precompile_headers(${target} PRIVATE ${headers})
endfunction()

# Sets `out` to the sources under the current folder. Files in a cuda/ or nccl/ folder are left out
# of a CPU-only build.
function(baton_sources out)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN})
  if(NOT BATON_HAS_CUDA)
    list(FILTER sources EXCLUDE REGEX "(^|/)(cuda|nccl)/")
  endif()
  set(${out} ${sources} PARENT_SCOPE)
endfunction()
