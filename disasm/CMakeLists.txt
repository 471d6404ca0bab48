cstrace_layer(disasm USES base LIBRARIES PkgConfig::elfutils PkgConfig::capstone PkgConfig::zlib PkgConfig::zstd)
if(CSTRACE_STATIC)
  target_compile_definitions(cstrace_disasm PRIVATE CSTRACE_STATIC)
else()
  find_file(DEBUGINFOD_HEADER elfutils/debuginfod.h REQUIRED)  # its library is loaded on request
endif()
