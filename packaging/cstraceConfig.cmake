# The package has two components. By default a native build gets `library`, and a cross build gets `runner`.
#
# `library` is the target cstrace::cstrace.
#
# `runner` must be found before a project's tests are added, and makes cstrace run them. Or, with no edit to the project:
#
#   cmake -DCMAKE_PROJECT_INCLUDE=/usr/local/lib/cmake/cstrace/cstraceConfig.cmake ...
#
# Each run of a target then leaves a recording in CSTRACE_RECORDINGS. The target cstrace-coverage reports on them all,
# and cstrace-reset deletes them.

if(cstrace_FIND_COMPONENTS)
  set(cstrace_components ${cstrace_FIND_COMPONENTS})
elseif(CMAKE_CROSSCOMPILING OR NOT CMAKE_FIND_PACKAGE_NAME STREQUAL "cstrace")
  set(cstrace_components runner)
else()
  set(cstrace_components library)
endif()
foreach(cstrace_component ${cstrace_components})
  if(cstrace_component STREQUAL "library" AND EXISTS "${CMAKE_CURRENT_LIST_DIR}/cstraceTargets.cmake")
    include("${CMAKE_CURRENT_LIST_DIR}/cstraceTargets.cmake")
  elseif(NOT cstrace_component STREQUAL "runner")
    set(cstrace_FOUND FALSE)
    set(cstrace_NOT_FOUND_MESSAGE "This copy of cstrace has no component named ${cstrace_component}")
    return()
  endif()
endforeach()
if(NOT ";${cstrace_components};" MATCHES ";runner;")
  return()
endif()

get_filename_component(cstrace_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
find_program(CSTRACE_PROGRAM cstrace PATHS "${cstrace_prefix}/bin" "${cstrace_prefix}"
  NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH REQUIRED)
unset(cstrace_prefix)

set(CSTRACE_RECORDINGS "${CMAKE_BINARY_DIR}/cstrace-recordings" CACHE PATH "Where each test's recording goes")
set(CSTRACE_RECORD_OPTIONS "" CACHE STRING "More options for `cstrace record`, as a list, such as --sysroot;DIR")
set(CSTRACE_COVERAGE_OPTIONS "" CACHE STRING "Options for `cstrace coverage`, as a list")

set(CMAKE_CROSSCOMPILING_EMULATOR
  "${CSTRACE_PROGRAM}" record --emulate --quiet ${CSTRACE_RECORD_OPTIONS} -o "${CSTRACE_RECORDINGS}/" --)

if(NOT CMAKE_CROSSCOMPILING)
  # CMake uses the emulator only when it cross-compiles. From 3.29, it has a launcher for tests in any build.
  set(CMAKE_TEST_LAUNCHER ${CMAKE_CROSSCOMPILING_EMULATOR})
  unset(CMAKE_CROSSCOMPILING_EMULATOR)
  if(CMAKE_VERSION VERSION_LESS 3.29)
    message(WARNING "Before CMake 3.29, cstrace can be the runner only in a cross build: set CMAKE_SYSTEM_NAME to Linux")
  endif()
endif()

if(NOT TARGET cstrace-coverage)
  add_custom_target(cstrace-coverage
    COMMAND "${CSTRACE_PROGRAM}" coverage ${CSTRACE_COVERAGE_OPTIONS} "${CSTRACE_RECORDINGS}"
    WORKING_DIRECTORY "${CMAKE_SOURCE_DIR}" VERBATIM USES_TERMINAL)
  add_custom_target(cstrace-reset COMMAND "${CMAKE_COMMAND}" -E rm -rf "${CSTRACE_RECORDINGS}" VERBATIM)
endif()
