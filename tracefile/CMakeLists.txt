cstrace_layer(tracefile USES base LIBRARIES PkgConfig::zstd PkgConfig::inih PkgConfig::libarchive)
