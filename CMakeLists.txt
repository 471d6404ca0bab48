cmake_minimum_required(VERSION 3.25)
project(cstrace VERSION 0.1.0 DESCRIPTION "Arm CoreSight trace toolchain" LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)  # a unity build makes one file of each target
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

option(BUILD_TESTING "Build the tests" ON)
option(CSTRACE_WERROR "Treat compiler warnings as errors" ON)
option(CSTRACE_STATIC "Link a program that needs no shared library" OFF)
option(CSTRACE_PYTHON "Build the Python module" ON)
option(CSTRACE_FUZZ "Build the libFuzzer targets, under ASan and UBSan; needs clang" OFF)
set(CSTRACE_UNOPTIMISED "" CACHE STRING "Layers to compile at -O0, for a quicker build")

if(CSTRACE_FUZZ)
  add_compile_options(-g1 -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

foreach(folder base etm topology tracefile disasm decode capture analysis report gdbserver cli bench)
  add_subdirectory(${folder})
endforeach()

# A static build is one program, for boards.
if(NOT CSTRACE_STATIC)
  add_subdirectory(api)
  if(CSTRACE_PYTHON)
    add_subdirectory(python)
  endif()
endif()

add_subdirectory(packaging)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
