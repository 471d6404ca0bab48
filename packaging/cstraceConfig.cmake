# find_package(cstrace) in a cross-compiled project, before its tests are added, makes cstrace their runner. Or, with
# no edit to the project:
#
#   cmake -DCMAKE_PROJECT_INCLUDE=/usr/local/lib/cmake/cstrace/cstraceConfig.cmake ...
#
# Each run of a target then leaves a recording in CSTRACE_RECORDINGS. The target cstrace-coverage reports on them all,
# and cstrace-reset deletes them.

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
