cmake_minimum_required(VERSION 3.25)
project(cstrace VERSION 0.1.0 DESCRIPTION "Arm CoreSight trace toolchain" LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

option(BUILD_TESTING "Build the tests" ON)
option(CSTRACE_WERROR "Treat compiler warnings as errors" ON)

include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

foreach(folder base topology tracefile disasm decode capture report cli)
  add_subdirectory(${folder})
endforeach()

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
