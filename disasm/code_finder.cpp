#include "disasm/code_finder.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "base/error.h"
#include "base/files.h"
#include "base/mapping_names.h"
#include "base/text.h"
#include "disasm/apk.h"
#include "disasm/debuginfod.h"
#include "disasm/elf/elf_image.h"
#include "disasm/kernel/kcore.h"

namespace cstrace::disasm {
namespace {

constexpr std::string_view deleted_suffix = " (deleted)";
constexpr std::string_view no_file_holds_it =
    "the code was made at run time, in memory that no file holds; have the runtime write a jitdump, or give the bytes "
    "with --image FILE@ADDRESS";
constexpr std::array cross_sysroots{"/usr/aarch64-linux-gnu", "/usr/arm-linux-gnueabihf"};

struct Candidate {
    enum Trust : uint8_t {
        by_name,      // taken unless its build ID differs, and worth a word if it is refused
        by_build_id,  // taken only if its build ID matches
        by_code_id,   // the same, but a code hash will do too
    };
    std::string path;
    Trust trust = by_name;
};

bool only_zeros(std::string_view digits) { return digits.find_first_not_of('0') == std::string_view::npos; }

// "/lib/modules/6.1/dm-mod.ko.xz" is "dm-mod.ko" once unpacked, and "[dm_mod]" may be "dm_mod.ko".
std::string module_file_name(std::string_view path) {
    const std::string_view name = path.starts_with('[') ? path.substr(1, path.find(']') - 1) : file_name(path);
    return fmt::format("{}.ko", name.substr(0, name.rfind(".ko")));
}

// As kallsyms has it.
std::string module_name(std::string_view path) {
    std::string name = module_file_name(path);
    name.resize(name.rfind('.'));
    std::ranges::replace(name, '-', '_');
    return name;
}

// The IDs that a padded one may stand for: SHA-1, MD5 or UUID, and lld's default.
std::vector<std::string> unpadded_ids(const std::string& build_id) {
    std::vector<std::string> ids;
    if (build_id.size() >= 4) ids.push_back(build_id);
    for (const size_t digits : {40, 32, 16}) {
        if (build_id.size() > digits && only_zeros(build_id.substr(digits))) ids.push_back(build_id.substr(0, digits));
    }
    return ids;
}

// The mapped pages may begin in the segment before the code: lld does not start segments on fresh pages of the file.
std::optional<uint64_t> bias_of_mapping(const Image& image, const MappedCode& mapping) {
    const Segment* best = nullptr;
    std::pair<bool, uint64_t> best_fit;
    for (const Segment& segment : image.segments()) {
        const uint64_t first = std::max(segment.file_offset, mapping.file_offset);
        const uint64_t last = std::min(segment.file_offset + segment.bytes.size(), mapping.file_offset + mapping.size);
        if (first >= last) continue;
        const std::pair fit(segment.executable, last - first);
        if (best == nullptr || fit > best_fit) std::tie(best, best_fit) = std::pair(&segment, fit);
    }
    if (best == nullptr) return std::nullopt;
    return mapping.start - mapping.file_offset + best->file_offset - best->address;
}

// KASLR moves the whole kernel. The mapping's name ends in a symbol, whose address at run time is its offset or start.
std::optional<uint64_t> kernel_slide(const ElfImage& vmlinux, const MappedCode& mapping) {
    const uint64_t running = mapping.file_offset != 0 ? mapping.file_offset : mapping.start;
    if (running == 0) return 0;
    const std::string_view named = std::string_view(mapping.path).substr(kernel_mapping_name.size());
    const std::optional<ElfSymbol> linked = vmlinux.named_file().symbol_table().find(named.empty() ? "_text" : named);
    return linked ? std::optional(running - linked->value) : std::nullopt;
}

}  // namespace

bool same_build_id(std::string_view first, std::string_view second) {
    constexpr size_t longest_recorded = 40;
    if (first.size() > second.size()) std::swap(first, second);
    if (only_zeros(first) || !second.starts_with(first)) return false;
    return first.size() == longest_recorded || only_zeros(second.substr(first.size()));
}

struct CodeFinder::State {
    struct Opened {
        std::shared_ptr<const ElfImage> image;
        std::string problem;
        bool other_build = false;
    };

    SearchPaths paths;
    std::map<std::string, Opened> files;                        // by where they are on this machine
    std::map<std::pair<std::string, CodeId>, Opened> searches;  // by traced path
    std::map<std::string, std::vector<ApkLibrary>> apks;        // by where they are on this machine
    std::map<std::tuple<std::string, uint64_t, uint64_t>, FoundCode> kernel_mappings;
    std::shared_ptr<const Kcore> kcore;

    const Opened& open(const std::string& path, const std::string& traced_path, const Bytes* embedded = nullptr) {
        const auto [entry, is_new] = files.try_emplace(path);
        if (!is_new) return entry->second;
        try {
            auto file = embedded != nullptr ? std::make_shared<const ElfFile>(*embedded, path)
                                            : std::make_shared<const ElfFile>(path);
            entry->second.image = std::make_shared<const ElfImage>(
                std::move(file), DebugSearch{paths.symfs, traced_path, paths.debuginfod}, paths.any_machine);
        } catch (const Error& error) {
            entry->second.problem = error.what();
        }
        return entry->second;
    }

    const Opened& open_saved(const std::string& name, const std::vector<Bytes>& parts, const std::string& traced_path) {
        std::string whole;
        for (const Bytes part : parts) whole.append(as_text(part));
        const Bytes bytes = as_bytes(whole);
        return open(fmt::format("[saved {}]", name), traced_path, &bytes);
    }

    const std::vector<ApkLibrary>& libraries_in(const std::string& apk) {
        const auto [entry, is_new] = apks.try_emplace(apk);
        try {
            if (is_new) entry->second = libraries_in_apk(MappedFile(apk).bytes());
        } catch (const Error&) {
            // Opening it as an ELF file gives the same error, and that one is reported.
        }
        return entry->second;
    }

    // `candidate` may be the APK that a traced path such as "base.apk!/lib/arm64-v8a/libfoo.so" names.
    const Opened& open_candidate(const std::string& candidate, const std::string& traced_path) {
        const size_t separator = traced_path.find(apk_separator);
        if (separator == std::string::npos) return open(candidate, traced_path);
        const std::vector<ApkLibrary>& libraries = libraries_in(candidate);
        const auto library =
            std::ranges::find(libraries, traced_path.substr(separator + apk_separator.size()), &ApkLibrary::name);
        if (library == libraries.end()) return open(candidate, traced_path);
        const MappedFile apk(candidate);
        const Bytes bytes = apk.bytes().subspan(library->offset, library->size);
        return open(candidate + traced_path.substr(separator), traced_path, &bytes);
    }

    void add_by_build_id(const std::string& build_id, std::string_view kind, std::vector<Candidate>& all) const {
        for (const std::string& id : unpadded_ids(build_id)) {
            for (const std::string& root : paths.symfs) {
                for (std::string& path : build_id_paths(root, id, kind))
                    all.push_back({std::move(path), Candidate::by_build_id});
            }
            all.push_back({perf_cache_path(id, kind), Candidate::by_build_id});
        }
    }

    std::vector<Candidate> candidates_for_file(std::string path, const CodeId& id) const {
        const std::string& build_id = id.build_id;
        // What lies at the path of a deleted file is most likely its successor.
        const bool deleted = path.ends_with(deleted_suffix);
        if (deleted) path.resize(path.size() - deleted_suffix.size());
        const std::string name(file_name(path));
        const std::string below_root = path.starts_with('/') ? path : "/" + path;
        std::vector<Candidate> all;
        for (const std::string& root : paths.symfs) all.push_back({root + below_root});
        const bool name_will_do = id.known() || !paths.shared_names.contains(name);
        for (const std::string& root : paths.symfs) {
            if (name_will_do) all.push_back({fmt::format("{}/{}", root, name)});
        }
        all.push_back({path, paths.symfs.empty() && !deleted ? Candidate::by_name : Candidate::by_build_id});
        add_by_build_id(build_id, "elf", all);
        for (const char* sysroot : cross_sysroots) {
            all.push_back({sysroot + path, Candidate::by_build_id});
            all.push_back({fmt::format("{}/lib/{}", sysroot, name), Candidate::by_build_id});
        }
        return all;
    }

    std::vector<Candidate> candidates_for_kernel(const std::string& build_id) const {
        if (!paths.vmlinux.empty()) return {{paths.vmlinux}};
        std::vector<Candidate> all;
        for (const std::string& root : paths.symfs) {
            all.push_back({root + "/vmlinux"});
            all.push_back({root + "/boot/vmlinux"});
        }
        add_by_build_id(build_id, "elf", all);
        // Unlike a program's debug file, the kernel's holds its code too.
        add_by_build_id(build_id, "debug", all);
        if (build_id.size() >= 4)
            all.push_back({build_id_paths("", build_id, "debug").front(), Candidate::by_build_id});
        all.push_back({"vmlinux", Candidate::by_build_id});
        return all;
    }

    std::vector<Candidate> candidates_for(const std::string& path, const CodeId& id, bool kernel) const {
        const std::string& build_id = id.build_id;
        if (path.starts_with(kernel_mapping_name)) return candidates_for_kernel(build_id);
        std::vector<Candidate> all;
        const auto add = [&all](const std::vector<Candidate>& more) {
            all.insert(all.end(), more.begin(), more.end());
        };
        if (const size_t separator = path.find(apk_separator); separator != std::string::npos) {
            add(candidates_for_file(path.substr(0, separator), id));
        }
        if (!path.starts_with('[')) add(candidates_for_file(path, id));
        for (const std::string& folder : paths.saved_binary_directories) {
            if (id.known()) all.push_back({fmt::format("{}/{}", folder, id.name()), Candidate::by_code_id});
        }
        if (kernel) {
            const std::string name = module_file_name(path);
            for (const std::string& root : paths.symfs) all.push_back({fmt::format("{}/{}", root, name)});
            add_by_build_id(build_id, "elf", all);
        } else if (path.starts_with('[')) {
            for (const std::string& root : paths.symfs) all.push_back({fmt::format("{}/{}", root, path)});
            add_by_build_id(build_id, "vdso", all);
        }
        return all;
    }

    std::string what_is_needed(const std::string& path, const CodeId& id) const {
        const std::vector<std::string> ids = unpadded_ids(id.build_id);
        const std::string copy = ids.empty() ? "a copy" : "a copy with build ID " + ids.back();
        if (path.starts_with(kernel_mapping_name))
            return fmt::format("record with --kernel, or pass {} as --vmlinux", copy);
        if (path == "[vdso]") {
            return fmt::format(
                "the trace holds no vdso, and this machine's is another; record with cstrace, or put {} "
                "named [vdso] under --symfs",
                copy);
        }
        const bool needs_path = !id.known() && paths.shared_names.contains(std::string(file_name(path)));
        return fmt::format("put {} under --symfs{}", copy, needs_path ? ", at its whole path" : "");
    }

    static bool can_be(const Opened& opened, const CodeId& id) {
        if (!opened.image) return false;
        if (!id.build_id.empty()) return same_build_id(opened.image->build_id(), id.build_id);
        return id.code_hash.empty() || id.code_hash == opened.image->code_hash();
    }

    const Opened* download(const std::string& path, const CodeId& id) {
        // Servers often have only the kernel's debug file, which holds its code too.
        const auto kind =
            path.starts_with(kernel_mapping_name) ? Debuginfod::Kind::debug_file : Debuginfod::Kind::executable;
        for (const std::string& build_id : unpadded_ids(id.build_id)) {
            const std::string file = paths.debuginfod->fetch(build_id, kind);
            if (file.empty()) continue;
            if (const Opened& opened = open(file, path); can_be(opened, id)) return &opened;
        }
        return nullptr;
    }

    Opened search(const std::string& path, const CodeId& id, bool kernel) {
        if (id.code_hash == CodeId::replaced) {
            return {.problem =
                        "the file was replaced during the recording, which does not say which build it was; "
                        "link it with --build-id, and record with cstrace or `perf record --buildid-mmap`",
                    .other_build = true};
        }
        if (const auto embedded = paths.embedded.find(path); embedded != paths.embedded.end()) {
            const Opened& opened = open(path, path, &embedded->second);
            if (!opened.image || can_be(opened, id)) return opened;
        }
        if (const auto saved = paths.saved_binaries.find(id.name()); saved != paths.saved_binaries.end()) {
            if (const Opened& opened = open_saved(id.name(), saved->second, path); can_be(opened, id)) return opened;
        }
        if (is_anonymous_mapping(path) && !id.known()) return {.problem = std::string(no_file_holds_it)};

        Opened refused;
        for (const Candidate& candidate : candidates_for(path, id, kernel)) {
            if (candidate.trust == Candidate::by_build_id && id.build_id.empty()) continue;
            if (candidate.path != paths.vmlinux && ::access(candidate.path.c_str(), F_OK) != 0) continue;
            const Opened& opened = open_candidate(candidate.path, path);
            if (can_be(opened, id)) return opened;
            if (candidate.trust != Candidate::by_name || !refused.problem.empty()) continue;
            refused.other_build = opened.image != nullptr;
            refused.problem = opened.problem;
            if (opened.image) {
                const std::string& found_id = opened.image->build_id();
                refused.problem = fmt::format("{} is another build, with {}", candidate.path,
                                              id.build_id.empty() ? "other code"
                                              : found_id.empty()  ? "no build ID"
                                                                  : "build ID " + found_id);
            }
        }
        if (const Opened* downloaded = paths.debuginfod ? download(path, id) : nullptr) return *downloaded;
        const bool says_what_is_needed = refused.problem.find("; ") != std::string::npos;
        if (refused.problem.empty()) refused.problem = "not found";
        if (!says_what_is_needed) refused.problem += "; " + what_is_needed(path, id);
        return refused;
    }

    const Opened& find(const std::string& path, CodeId id, bool kernel) {
        if (only_zeros(id.build_id)) id.build_id.clear();
        const auto [entry, is_new] = searches.try_emplace({path, id});
        if (is_new) entry->second = search(path, id, kernel);
        return entry->second;
    }

    // The kernel names such a mapping by the APK, and gives its offset in the APK.
    std::optional<FoundCode> find_in_apk(MappedCode mapping) {
        for (const Candidate& candidate : candidates_for_file(mapping.path, {})) {
            if (candidate.trust != Candidate::by_name) continue;
            const std::vector<ApkLibrary>& libraries = libraries_in(candidate.path);
            const auto after = std::ranges::upper_bound(libraries, mapping.file_offset, {}, &ApkLibrary::offset);
            if (after == libraries.begin() || mapping.file_offset - after[-1].offset >= after[-1].size) continue;
            mapping.path += std::string(apk_separator) + after[-1].name;
            mapping.file_offset -= after[-1].offset;
            FoundCode found = find_on_disk(mapping);
            found.member = after[-1].name;
            return found;
        }
        return std::nullopt;
    }

    FoundCode find_on_disk(const MappedCode& mapping) {
        const Opened& opened = find(mapping.path, {mapping.build_id, mapping.code_hash}, mapping.kernel);
        if (!opened.image) return {nullptr, 0, opened.problem, opened.other_build};
        const ElfImage& image = *opened.image;
        if (image.elf().is_relocatable()) return {opened.image, mapping.start + image.elf().module_offset()};
        if (mapping.path.starts_with(kernel_mapping_name)) {
            if (const std::optional<uint64_t> slide = kernel_slide(image, mapping)) return {opened.image, *slide};
            return {.problem = fmt::format("{} has no symbols to tell where the kernel lay; pass an unstripped vmlinux",
                                           image.file())};
        }
        if (const std::optional<uint64_t> bias = bias_of_mapping(image, mapping)) return {opened.image, *bias};
        return {nullptr, 0,
                fmt::format("{} is another build: it has no code at offset {:#x}", image.file(), mapping.file_offset),
                true};
    }

    // The kernel patches itself as it runs, so saved text is better than any file.
    FoundCode find_kernel_code(const MappedCode& mapping) {
        FoundCode on_disk = find_on_disk(mapping);
        if (paths.kcore_directory.empty()) return on_disk;
        try {
            if (!kcore) kcore = std::make_shared<const Kcore>(paths.kcore_directory);
        } catch (const Error& error) {
            if (!on_disk.image) on_disk.problem = error.what();
            return on_disk;
        }
        const std::string module = mapping.path.starts_with(kernel_mapping_name) ? "" : module_name(mapping.path);
        const FoundCode running = kcore->find(mapping, module, on_disk);
        return running.image ? running : on_disk;
    }
};

CodeFinder::CodeFinder(SearchPaths paths) : state_(std::make_unique<State>(State{std::move(paths)})) {}
CodeFinder::~CodeFinder() = default;

FoundCode CodeFinder::find(const MappedCode& mapping) {
    if (!mapping.kernel) {
        const FoundCode found = state_->find_on_disk(mapping);
        return found.image || found.other_build ? found : state_->find_in_apk(mapping).value_or(found);
    }
    const auto [entry, is_new] = state_->kernel_mappings.try_emplace({mapping.path, mapping.start, mapping.size});
    if (is_new) entry->second = state_->find_kernel_code(mapping);
    return entry->second;
}

FoundCode CodeFinder::find(const std::string& path, const std::string& build_id, const std::string& code_hash) {
    const bool is_module = path.find(".ko") != std::string::npos || (path.starts_with('[') && path != "[vdso]");
    const State::Opened& opened = state_->find(path, {build_id, code_hash}, is_module);
    return {opened.image, 0, opened.problem, opened.other_build};
}

std::string CodeFinder::find_dump(const std::string& path) const {
    for (const std::string& root : state_->paths.symfs) {
        std::string copy = fmt::format("{}/{}", root, file_name(path));
        if (::access(path.c_str(), F_OK) != 0 && ::access(copy.c_str(), F_OK) == 0) return copy;
    }
    return path;
}

}  // namespace cstrace::disasm
