find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# GCC 12's sanitizers cannot start on kernels that randomise addresses as widely as recent ones do.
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
  add_test(NAME ${name} COMMAND ${PYTEST} -q ${path})
  set_tests_properties(${name} PROPERTIES LABELS ${label} ENVIRONMENT CSTRACE=$<TARGET_FILE:cstrace>)
endfunction()

cstrace_pytest(e2e ${CMAKE_CURRENT_SOURCE_DIR}/e2e e2e)
set_property(TEST e2e PROPERTY COST 200)  # the longest, so it starts first
add_subdirectory(board)
add_subdirectory(fuzz)
