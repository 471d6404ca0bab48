# The plugin that qemu-aarch64 loads. cstrace looks for it in lib/cstrace, beside itself or one folder up.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(cstrace_qemu MODULE ${sources})
target_include_directories(cstrace_qemu PRIVATE ${PROJECT_SOURCE_DIR})
# QEMU has no sanitizer's runtime. The stack protector would add to the cost of every block.
target_compile_options(cstrace_qemu PRIVATE -O2 -fno-exceptions -fno-sanitize=all -fno-stack-protector)
target_link_options(cstrace_qemu PRIVATE -fno-sanitize=all)
set_target_properties(cstrace_qemu PROPERTIES
  PREFIX "" OUTPUT_NAME qemu-plugin LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/cstrace
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON UNITY_BUILD ON)
install(TARGETS cstrace_qemu LIBRARY DESTINATION lib/cstrace)
