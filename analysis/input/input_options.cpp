#include "analysis/input/input_options.h"

#include <filesystem>

#include "base/error.h"
#include "base/files.h"

namespace cstrace::analysis {

disasm::SearchPaths InputOptions::search_paths() const {
    for (const std::string& directory : symfs) {
        if (!std::filesystem::is_directory(directory)) fail("--symfs {} is not a directory", directory);
    }
    if (!vmlinux.empty()) open_regular_file(vmlinux);
    return {symfs, vmlinux};
}

}  // namespace cstrace::analysis
