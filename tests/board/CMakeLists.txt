file(GLOB sources CONFIGURE_DEPENDS model/*.cpp)
add_library(board_model MODULE ${sources})
# QEMU loads it, so it uses the project's headers but links none of its libraries.
target_include_directories(board_model PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(board_model PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET hidden UNITY_BUILD ON)

# A test for each file, so that `ctest -j` runs their boots side by side.
file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file ${files})
  string(REGEX REPLACE ".*/test_(.*)\\.py" "board_\\1" name ${file})
  cstrace_pytest(${name} ${file} board)
  set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT CSTRACE_BOARD_MODEL=$<TARGET_FILE:board_model>)
  set_property(TEST ${name} PROPERTY COST 100)
endforeach()
