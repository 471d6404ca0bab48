# An ordinary project that knows nothing of cstrace: a library, a tool, unit tests, and a script that tests the tool.
cmake_minimum_required(VERSION 3.20)
project(roman C)
enable_testing()

add_library(roman SHARED roman.c)
add_executable(to_roman to_roman.c)
add_executable(roman_test roman_test.c)
target_link_libraries(to_roman roman)
target_link_libraries(roman_test roman)

add_test(NAME small COMMAND roman_test 9 IX)
add_test(NAME large COMMAND roman_test 1994 MCMXCIV)
add_test(NAME tool COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/test_tool.sh $<TARGET_FILE:to_roman>)
