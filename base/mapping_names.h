// What perf and the kernel call memory that is no ordinary file.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace cstrace {

// A mapping's name may go on with a symbol, such as "_stext".
constexpr std::string_view kernel_mapping_name = "[kernel.kallsyms]";

// perf's name for private anonymous memory.
constexpr std::string_view anonymous_mapping_name = "//anon";

// A runtime maps its jit-PID.dump as executable, only so that the file's path gets into the recording.
inline bool is_jitdump_mapping(std::string_view path) {
    return path.ends_with(".dump") && path.substr(path.rfind('/') + 1).starts_with("jit-");
}

inline bool is_anonymous_mapping(std::string_view path) {
    constexpr std::array prefixes{"//anon",  "[anon",     "[heap]",         "[stack",
                                  "/memfd:", "/dev/zero", "/anon_hugepage", "/SYSV"};
    return path.empty() || std::ranges::any_of(prefixes, [&](const char* prefix) { return path.starts_with(prefix); });
}

}  // namespace cstrace
