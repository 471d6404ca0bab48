cstrace_layer(disasm USES base LIBRARIES PkgConfig::elfutils PkgConfig::capstone PkgConfig::zlib PkgConfig::zstd)
