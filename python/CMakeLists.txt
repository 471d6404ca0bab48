# The module is for the system's Python, which has the distribution's NumPy and Dask, unless another is named.
find_program(Python_EXECUTABLE python3 HINTS /usr/bin REQUIRED)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 2.10 CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/cstrace)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
Python_add_library(cstrace_python MODULE WITH_SOABI ${sources})
target_link_libraries(cstrace_python PRIVATE cstrace_api pybind11::headers)
target_compile_definitions(cstrace_python PRIVATE CSTRACE_VERSION="${PROJECT_VERSION}")
target_compile_options(cstrace_python PRIVATE -Og)  # builds three times faster, and no loop here is hot
target_link_options(cstrace_python PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
set_target_properties(cstrace_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} CXX_VISIBILITY_PRESET hidden SKIP_BUILD_RPATH ON)

file(MAKE_DIRECTORY ${package})
file(GLOB scripts RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/cstrace CONFIGURE_DEPENDS cstrace/*.py cstrace/*.pyi cstrace/*.typed)
foreach(name ${scripts})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/cstrace/${name} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${Python_EXECUTABLE} ${PROJECT_BINARY_DIR}/python/interpreter SYMBOLIC)
