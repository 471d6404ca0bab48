cstrace_layer(api)
target_link_libraries(cstrace_api PRIVATE cstrace_report)  # so that what uses it sees only the public headers
target_include_directories(cstrace_api PUBLIC include)
set_target_properties(cstrace_api PROPERTIES CXX_VISIBILITY_PRESET default)

# libcstrace.so is the very objects that the command links.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(cstrace_library SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
target_link_libraries(cstrace_library PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,cstrace_api>)
target_link_options(cstrace_library PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--as-needed)
target_include_directories(cstrace_library INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(cstrace_library INTERFACE cxx_std_20)
# Before 1.0, each minor version may change the layout of the public types.
set_target_properties(cstrace_library PROPERTIES
  OUTPUT_NAME cstrace EXPORT_NAME cstrace LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib UNITY_BUILD OFF
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} EXPORT_COMPILE_COMMANDS OFF
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
