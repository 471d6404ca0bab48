#include "analysis/input/input_options.h"

#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "disasm/debuginfod.h"

namespace cstrace::analysis {

disasm::SearchPaths InputOptions::search_paths() const {
    for (const std::string& directory : symfs) {
        if (!std::filesystem::is_directory(directory)) fail("--symfs {} is not a directory", directory);
    }
    if (!vmlinux.empty()) open_regular_file(vmlinux);
    disasm::SearchPaths paths{symfs, vmlinux};
    if (debuginfod) paths.debuginfod = std::make_shared<const disasm::Debuginfod>(on_warning, on_waiting);
    return paths;
}

}  // namespace cstrace::analysis
