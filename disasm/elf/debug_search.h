// Where separate debug information lies. For this folder only.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "disasm/debuginfod.h"
#include "disasm/elf/elf_file.h"

namespace cstrace::disasm {

// Where a file with this build ID would be in perf's cache, as `kind`: "elf", "vdso" or "debug".
std::string perf_cache_path(const std::string& build_id, std::string_view kind);
// Where it would be below `root`, in the layouts of distributions and of `perf archive`.
std::vector<std::string> build_id_paths(const std::string& root, const std::string& build_id, std::string_view kind);

struct DebugSearch {
    std::vector<std::string> roots;  // the --symfs folders; this machine's own root is searched after them
    std::string traced_path;         // of the binary, on the machine that ran it
    std::shared_ptr<const Debuginfod> debuginfod;  // may be null

    // Each returns null unless it finds a file that belongs to this very build.
    std::shared_ptr<const ElfFile> find_debug_file(const ElfFile& code) const;
    std::shared_ptr<const ElfFile> find_common_file(const ElfFile& debug, const std::string& path,
                                                    const std::string& build_id) const;
};

}  // namespace cstrace::disasm
