# -Wextra's missing-field-initializers would forbid leaving defaulted fields out of designated initialisers.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${CSTRACE_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_compile_options(-Wno-deprecated-declarations)  # Clang 19 objects to libstdc++ 12's own stable_sort
elseif(CMAKE_UNITY_BUILD)
  add_compile_options(-Wno-subobject-linkage)  # GCC takes the sources that a unity file includes for headers
endif()

# cstrace_layer(NAME [USES layer...] [LIBRARIES library...] [EXCEPT path...])
#
# Makes the library cstrace_NAME from the sources in and below the current folder, but for those under EXCEPT. Its
# headers are reached through a directory that holds nothing else, so that including a layer which is not in USES fails
# to compile.
function(cstrace_layer name)
  cmake_parse_arguments(ARG "" "" "USES;LIBRARIES;EXCEPT" ${ARGN})
  file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.cpp)
  foreach(path ${ARG_EXCEPT})
    list(FILTER sources EXCLUDE REGEX "^${path}")
  endforeach()
  if(NOT sources)
    set(sources ${PROJECT_BINARY_DIR}/empty.cpp)
    file(CONFIGURE OUTPUT ${sources} CONTENT "")
  endif()
  set(headers ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${headers})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${headers}/${name} SYMBOLIC)
  list(TRANSFORM ARG_USES PREPEND cstrace_)

  add_library(cstrace_${name} STATIC ${sources})
  target_include_directories(cstrace_${name} PUBLIC ${headers})
  target_link_libraries(cstrace_${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_LIBRARIES})
  if(name IN_LIST CSTRACE_UNOPTIMISED)
    target_compile_options(cstrace_${name} PRIVATE -O0)
  endif()
  if(NOT CSTRACE_STATIC)
    # The command, libcstrace and the Python module share these objects. Hidden symbols keep them as fast as a program's.
    set_target_properties(cstrace_${name} PROPERTIES
      POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  endif()
endfunction()
