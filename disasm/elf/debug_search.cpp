#include "disasm/elf/debug_search.h"

#include <elfutils/libdwelf.h>
#include <unistd.h>
#include <zlib.h>

#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "disasm/dwarf/debug_info.h"

namespace cstrace::disasm {
namespace {

std::string folder_of(const std::string& path) {
    const std::string folder = std::filesystem::path(path).parent_path().string();
    return folder.empty() ? "." : folder;
}

// A build-ID path is often a link to the file, and relative paths start from where that really is.
std::string real_folder_of(const std::string& path) {
    std::error_code error;
    const std::filesystem::path real = std::filesystem::canonical(path, error);
    return folder_of(error ? path : real.string());
}

std::string build_id_stem(const std::string& build_id) {
    return fmt::format(".build-id/{}/{}", build_id.substr(0, 2), build_id.substr(2));
}

template <typename Accepts>
std::shared_ptr<const ElfFile> first_accepted(const std::vector<std::string>& paths, Accepts accepts) {
    for (const std::string& path : paths) {
        if (::access(path.c_str(), R_OK) != 0) continue;
        try {
            auto file = std::make_shared<const ElfFile>(path);
            if (accepts(*file)) return file;
        } catch (const Error&) {
            continue;  // something else of the same name
        }
    }
    return nullptr;
}

std::vector<std::string> debug_paths_by_id(const std::vector<std::string>& roots, const std::string& build_id) {
    std::vector<std::string> paths;
    if (build_id.size() < 4) return paths;
    for (const std::string& root : roots) {
        for (std::string& path : build_id_paths(root, build_id, "debug")) paths.push_back(std::move(path));
    }
    paths.push_back(fmt::format("/usr/lib/debug/{}.debug", build_id_stem(build_id)));
    paths.push_back(perf_cache_path(build_id, "debug"));
    return paths;
}

}  // namespace

std::string perf_cache_path(const std::string& build_id, std::string_view kind) {
    const char* chosen = std::getenv("PERF_BUILDID_DIR");
    const char* home = std::getenv("HOME");
    const std::string cache = chosen != nullptr ? chosen : fmt::format("{}/.debug", home != nullptr ? home : ".");
    return fmt::format("{}/{}/{}", cache, build_id_stem(build_id), kind);
}

std::vector<std::string> build_id_paths(const std::string& root, const std::string& build_id, std::string_view kind) {
    const std::string stem = build_id_stem(build_id);
    const std::string_view suffix = kind == "debug" ? ".debug" : "";
    return {fmt::format("{}/usr/lib/debug/{}{}", root, stem, suffix), fmt::format("{}/{}{}", root, stem, suffix),
            fmt::format("{}/{}/{}", root, stem, kind)};
}

std::shared_ptr<const ElfFile> DebugSearch::find_debug_file(const ElfFile& code) const {
    std::vector<std::string> paths = debug_paths_by_id(roots, code.build_id());
    GElf_Word checksum = 0;
    const char* link = dwelf_elf_gnu_debuglink(code.handle(), &checksum);
    const std::string own_name(file_name(code.path()));
    const std::string traced_folder = folder_of(traced_path.empty() ? code.path() : traced_path);
    // An unstripped copy under the binary's own name serves as well as a debug file.
    for (const std::string& name : {link != nullptr ? link : own_name + ".debug", own_name}) {
        paths.push_back(fmt::format("{}/{}", folder_of(code.path()), name));
        paths.push_back(fmt::format("{}/.debug/{}", folder_of(code.path()), name));
        for (const std::string& root : roots) {
            paths.push_back(fmt::format("{}/usr/lib/debug/{}/{}", root, traced_folder, name));
            paths.push_back(fmt::format("{}/{}/{}", root, traced_folder, name));
            paths.push_back(fmt::format("{}/{}", root, name));
        }
        paths.push_back(fmt::format("/usr/lib/debug/{}/{}", traced_folder, name));
    }
    std::erase(paths, code.path());

    const auto belongs = [&](const ElfFile& file) {
        if (!code.build_id().empty()) return file.build_id() == code.build_id();
        return link != nullptr && crc32_z(0, file.bytes().data(), file.bytes().size()) == checksum;
    };
    const auto has_dwarf = [&](const ElfFile& file) { return DebugInfo::is_in(file) && belongs(file); };
    std::shared_ptr<const ElfFile> found = first_accepted(paths, has_dwarf);
    if (!found && debuginfod) {
        paths.push_back(debuginfod->fetch(code.build_id(), Debuginfod::Kind::debug_file));
        found = first_accepted({paths.back()}, has_dwarf);
    }
    if (found || code.section_of_type(SHT_SYMTAB) != nullptr) return found;
    return first_accepted(paths,
                          [&](const ElfFile& file) { return file.section_of_type(SHT_SYMTAB) && belongs(file); });
}

std::shared_ptr<const ElfFile> DebugSearch::find_common_file(const ElfFile& debug, const std::string& path,
                                                             const std::string& build_id) const {
    std::vector<std::string> paths = debug_paths_by_id(roots, build_id);
    for (const std::string& root : roots) {
        paths.push_back(fmt::format("{}/{}", root, path));
        paths.push_back(fmt::format("{}/{}", root, file_name(path)));
    }
    paths.push_back(path.starts_with('/') ? path : fmt::format("{}/{}", real_folder_of(debug.path()), path));
    const auto belongs = [&](const ElfFile& file) { return file.build_id() == build_id; };
    std::shared_ptr<const ElfFile> found = first_accepted(paths, belongs);
    if (found || !debuginfod) return found;
    return first_accepted({debuginfod->fetch(build_id, Debuginfod::Kind::debug_file)}, belongs);
}

}  // namespace cstrace::disasm
