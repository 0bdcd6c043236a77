# What `cmake --install` and CPack deliver: the program, the recipes that need no Python, the manual,
# and the library for `find_package(baton)`.

# A project that builds Baton inside its own build links to the same name as one that finds it.
add_library(baton_library INTERFACE)
add_library(baton::baton ALIAS baton_library)
target_include_directories(baton_library INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(baton_library INTERFACE $<LINK_ONLY:baton_app>)
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# CUDA's libraries are often outside the loader's own folders.
set_target_properties(baton PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS baton)
install(FILES src/cli/completion.bash
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME baton)
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(
  DIRECTORY recipes DESTINATION ${CMAKE_INSTALL_DATADIR}/baton USE_SOURCE_PERMISSIONS
  REGEX "/recipes/(baseline|documents|everyday|planner|scaling|serving|shapes|setup\\.sh)$" EXCLUDE
  REGEX "\\.py$|/__pycache__$" EXCLUDE)

# The manual and the recipes refer to each other as they lie in the source tree.
function(install_link name from to)
  cmake_path(ABSOLUTE_PATH from BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE base)
  cmake_path(ABSOLUTE_PATH to BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  cmake_path(RELATIVE_PATH to BASE_DIRECTORY ${base})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/links)
  file(CREATE_LINK ${to}/${name} ${PROJECT_BINARY_DIR}/links/${name} SYMBOLIC)
  install(FILES ${PROJECT_BINARY_DIR}/links/${name} DESTINATION ${from})
endfunction()
install_link(recipes ${CMAKE_INSTALL_DOCDIR} ${CMAKE_INSTALL_DATADIR}/baton)
install_link(docs ${CMAKE_INSTALL_DATADIR}/baton ${CMAKE_INSTALL_DOCDIR})

# The library is the archives, in the order of linking, and the libraries that they link to.
set(BATON_ARCHIVES baton_app baton_parallel baton_data baton_layers)
set(BATON_NEEDS "")
foreach(archive IN LISTS BATON_ARCHIVES)
  get_target_property(needs ${archive} LINK_LIBRARIES)
  list(APPEND BATON_NEEDS ${needs})
endforeach()
list(FILTER BATON_NEEDS INCLUDE REGEX "^[A-Za-z]+::")
# One is all headers. Only the program reaches the server, which needs the other.
list(FILTER BATON_NEEDS EXCLUDE REGEX "nlohmann|httplib")
list(REMOVE_DUPLICATES BATON_NEEDS)

set(BATON_ARCHIVE_DIR ${CMAKE_INSTALL_LIBDIR}/baton)
set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/baton)
configure_package_config_file(cmake/batonConfig.cmake.in package/batonConfig.cmake
  INSTALL_DESTINATION ${config_dir} PATH_VARS BATON_ARCHIVE_DIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(package/batonConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(TARGETS ${BATON_ARCHIVES} ARCHIVE DESTINATION ${BATON_ARCHIVE_DIR})
install(DIRECTORY include/baton TYPE INCLUDE)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${config_dir})

set(CPACK_GENERATOR TGZ)
find_program(BATON_SHLIBDEPS dpkg-shlibdeps)
if(BATON_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Baton project" CACHE STRING "The maintainer of the .deb")
set(CPACK_PACKAGE_DESCRIPTION "Baton trains LSTM encoder-decoder models with the flags of
tensorflow/nmt, and translates and scores with them.")
set(CPACK_PACKAGE_FILE_NAME baton-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "bash-completion, curl, xz-utils")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libarchive-dev, libboost-program-options-dev, libcsv-dev, \
libdnnl-dev, libexpat1-dev, libfmt-dev, libgloo-dev, libicu-dev, libleveldb-dev, \
libsentencepiece-dev, libxxhash-dev, zlib1g-dev")
include(CPack)
