cstrace_layer(capture USES topology tracefile disasm EXCEPT emulator/plugin/)

# A static build is for boards, which have trace hardware and no QEMU.
if(NOT CSTRACE_STATIC)
  add_subdirectory(emulator/plugin)
endif()
