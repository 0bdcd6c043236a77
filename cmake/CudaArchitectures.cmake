# Which GPUs to build for, and the versions of NVIDIA's libraries. Nothing here needs a compiler, so
# the tests run it as a script.

# Sets `out` to the architectures that `nvcc` can build for, such as 75;80.
function(baton_toolkit_architectures out nvcc)
  execute_process(COMMAND ${nvcc} --list-gpu-code OUTPUT_VARIABLE listed ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+" listed "${listed}")
  set(${out} ${listed} PARENT_SCOPE)
endfunction()

# Sets `out` to those of the common architectures that are `known`, the oldest first. 90 and the last
# also embed PTX, which the driver compiles for cards that are not in the list.
function(baton_usual_architectures out known)
  set(usual)
  foreach(architecture 61 70 75 80 86 89 90 100 120)
    if(architecture IN_LIST known)
      list(APPEND usual ${architecture}-real)
    endif()
  endforeach()
  string(REGEX REPLACE "-real$" "" usual "${usual}")
  string(REPLACE "90-real" "90" usual "${usual}")
  set(${out} ${usual} PARENT_SCOPE)
endfunction()

# Sets `out` to the architectures of this machine's cards, less those that are not `known`, which get
# a warning. With none left, it is the usual ones.
function(baton_present_architectures out known toolkit)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE cards RESULT_VARIABLE status ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" cards "${cards}")
  if(NOT status EQUAL 0)
    set(cards)
  endif()
  list(REMOVE_DUPLICATES cards)
  set(architectures)
  foreach(card IN LISTS cards)
    string(REPLACE "." "" architecture ${card})
    if(architecture IN_LIST known AND architecture GREATER_EQUAL 60)
      list(APPEND architectures ${architecture})
      continue()
    elseif(architecture LESS 60)
      set(need "Baton needs 6.0 or more")
    elseif(architecture LESS 75)
      set(need "it needs CUDA 12.5 to 12.9")
    elseif(architecture EQUAL 100 OR architecture EQUAL 120)
      set(need "it needs CUDA 12.8 or newer")
    else()
      set(need "it needs a newer toolkit")
    endif()
    message(WARNING "Baton: the card of compute capability ${card} is left out of this build with "
      "CUDA ${toolkit}: ${need}.")
  endforeach()
  if(NOT architectures)
    baton_usual_architectures(architectures "${known}")
  endif()
  set(${out} ${architectures} PARENT_SCOPE)
endfunction()

# Sets `out` to MAJOR.MINOR from the macros PREFIX_MAJOR and PREFIX_MINOR in the headers that match a
# pattern, or to nothing.
function(baton_header_version out prefix pattern)
  file(GLOB headers ${pattern})
  set(parts)
  foreach(header IN LISTS headers)
    file(STRINGS ${header} lines REGEX "^#define ${prefix}_(MAJOR|MINOR) +[0-9]+")
    if(lines MATCHES "MAJOR +([0-9]+).*MINOR +([0-9]+)")
      set(parts ${CMAKE_MATCH_1}.${CMAKE_MATCH_2})
    endif()
  endforeach()
  set(${out} "${parts}" PARENT_SCOPE)
endfunction()

# Sets `out` to what is wrong with the cuDNN and NCCL whose headers are in these folders, or to
# nothing. NCCL has to know maxCTAs.
function(baton_library_fault out cudnn_folder nccl_folder)
  baton_header_version(cudnn CUDNN "${cudnn_folder}/cudnn_version*.h")
  baton_header_version(nccl NCCL "${nccl_folder}/nccl.h")
  set(fault "")
  if(cudnn AND cudnn VERSION_LESS 9.0)
    set(fault "cuDNN ${cudnn} in ${cudnn_folder} is older than 9.0 (set CUDNN_ROOT to a newer one)")
  elseif(nccl AND nccl VERSION_LESS 2.18)
    set(fault "NCCL ${nccl} in ${nccl_folder} is older than 2.18 (set NCCL_ROOT to a newer one)")
  endif()
  set(${out} "${fault}" PARENT_SCOPE)
endfunction()
