cstrace_layer(cli USES report capture gdbserver LIBRARIES CLI11::CLI11 EXCEPT main.cpp)

add_executable(cstrace main.cpp)
target_link_libraries(cstrace PRIVATE cstrace_cli)
set_target_properties(cstrace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(TARGET cstrace_qemu)
  add_dependencies(cstrace cstrace_qemu)
endif()
