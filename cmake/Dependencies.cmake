# The libraries that every build needs. recipes/setup.sh installs them on Debian and Ubuntu.

find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(Boost REQUIRED CONFIG COMPONENTS program_options)
find_package(ZLIB REQUIRED)
# pkg-config has the definitions that the library was compiled with.
find_package(PkgConfig REQUIRED)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
find_path(BATON_protozero_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

# For libraries whose CMake packages are missing, or ask for more than Baton uses.
function(baton_import name header package)
  find_path(BATON_${name}_INCLUDE_DIR ${header})
  find_library(BATON_${name}_LIBRARY ${name})
  if(NOT BATON_${name}_INCLUDE_DIR OR NOT BATON_${name}_LIBRARY)
    message(FATAL_ERROR "${name} was not found. On Debian and Ubuntu, install ${package}.")
  endif()
  add_library(baton::${name} UNKNOWN IMPORTED)
  set_target_properties(baton::${name} PROPERTIES
    IMPORTED_LOCATION ${BATON_${name}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${BATON_${name}_INCLUDE_DIR})
endfunction()

baton_import(archive archive.h libarchive-dev)
baton_import(csv csv.h libcsv-dev)
baton_import(dnnl dnnl.h libdnnl-dev)
baton_import(expat expat.h libexpat1-dev)
baton_import(gloo gloo/context.h libgloo-dev)
baton_import(icui18n unicode/regex.h libicu-dev)
baton_import(icuuc unicode/utypes.h libicu-dev)
baton_import(leveldb leveldb/table.h libleveldb-dev)
baton_import(sentencepiece sentencepiece_processor.h libsentencepiece-dev)
baton_import(sentencepiece_train sentencepiece_trainer.h libsentencepiece-dev)
baton_import(xxhash xxhash.h libxxhash-dev)
