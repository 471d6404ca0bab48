find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# Debian 12's sanitizers cannot start on kernels that randomise addresses as widely as recent ones do.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
  set(launcher setarch --addr-no-randomize)
endif()

add_custom_target(unit_tests)
# One program of unit tests for each source folder that has any.
foreach(layer base etm topology tracefile disasm decode capture analysis report)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  if(sources)
    add_executable(${layer}_tests ${sources})
    target_include_directories(${layer}_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
    target_compile_options(${layer}_tests PRIVATE -O0)  # builds three times faster
    target_compile_definitions(${layer}_tests PRIVATE CSTRACE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    target_link_libraries(${layer}_tests PRIVATE cstrace_${layer} GTest::gmock GTest::gtest_main rapidcheck)
    add_dependencies(unit_tests ${layer}_tests)
    add_test(NAME ${layer} COMMAND ${launcher} $<TARGET_FILE:${layer}_tests>)
    set_tests_properties(${layer} PROPERTIES LABELS unit ENVIRONMENT RC_PARAMS=seed=1)
  endif()
endforeach()

find_program(PYTEST NAMES pytest-3 pytest REQUIRED)
function(cstrace_pytest name path label)
  add_test(NAME ${name} COMMAND ${PYTEST} -q ${path} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS ${label} ENVIRONMENT CSTRACE=$<TARGET_FILE:cstrace>)
endfunction()

cstrace_pytest(scripts ${CMAKE_CURRENT_SOURCE_DIR}/scripts e2e)
# A file goes to one worker whole, since its tests share the programs that they build and record.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
cstrace_pytest(e2e ${CMAKE_CURRENT_SOURCE_DIR}/e2e e2e --numprocesses ${cores} --dist loadfile --durations 10)
set_tests_properties(e2e PROPERTIES PROCESSORS ${cores} TIMEOUT 3600)
add_subdirectory(board)
add_subdirectory(fuzz)
