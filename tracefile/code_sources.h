#pragma once

#include <string>
#include <vector>

#include "tracefile/trace.h"

namespace cstrace::tracefile {

// Where a reader may get generated code that a perf.data does not hold itself.
struct CodeSources {
    std::vector<std::string> folders;  // --symfs: searched for jitdumps and perf maps
    std::vector<std::string> images;   // --image FILE@ADDRESS: bytes that lay in anonymous memory
};

// Throws unless `text` is FILE@ADDRESS and the file can be read.
Dump parse_image_option(const std::string& text);

}  // namespace cstrace::tracefile
