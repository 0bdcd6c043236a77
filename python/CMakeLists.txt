# The Python package. `pip install .` builds it through scikit-build-core. With -DBATON_PYTHON=ON it
# is also laid out in the build folder, where PYTHONPATH=BUILD/python finds it.

if(DEFINED Python3_EXECUTABLE AND NOT DEFINED Python_EXECUTABLE)
  set(Python_EXECUTABLE ${Python3_EXECUTABLE})
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/baton)
nanobind_add_module(baton_python NB_SUPPRESS_WARNINGS core.cpp)
set_target_properties(baton_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH_USE_LINK_PATH ON)
target_compile_definitions(baton_python PRIVATE BATON_VERSION="${PROJECT_VERSION}")
target_link_libraries(baton_python PRIVATE baton_app fmt::fmt)
# The module has no server, so Python need not load the HTTP library and its OpenSSL.
target_link_options(baton_python PRIVATE LINKER:--as-needed)
add_dependencies(baton_python baton)

file(MAKE_DIRECTORY ${package}/bin)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/baton ${package}/bin/baton SYMBOLIC)
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/baton baton/*.*)
foreach(file IN LISTS files)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/baton/${file} ${package}/${file} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS baton_python LIBRARY DESTINATION baton COMPONENT python)
  install(TARGETS baton RUNTIME DESTINATION baton/bin COMPONENT python)
endif()
