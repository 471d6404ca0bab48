cmake_minimum_required(VERSION 3.20)
project(hottest_edges CXX)

find_package(cstrace 0.1 REQUIRED)
add_executable(hottest_edges hottest_edges.cpp)
target_link_libraries(hottest_edges PRIVATE cstrace::cstrace)
