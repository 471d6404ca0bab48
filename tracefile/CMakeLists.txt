cstrace_layer(tracefile USES etm LIBRARIES PkgConfig::zstd PkgConfig::inih PkgConfig::libarchive)
