#include "analysis/input/archive_contents.h"

#include <algorithm>
#include <filesystem>
#include <span>

#include "base/mapping_names.h"
#include "base/text.h"
#include "disasm/apk.h"
#include "disasm/file_facts.h"

namespace cstrace::analysis {
namespace {

std::string name_by_build_id(const std::string& id, std::string_view suffix) {
    return fmt::format(".build-id/{}/{}{}", id.substr(0, 2), id.substr(2), suffix);
}

bool is_in_apk(const std::string& path) { return path.find(disasm::apk_separator) != std::string::npos; }

// For a library in an APK, the APK.
std::string whole_file(const std::string& path) { return path.substr(0, path.find(disasm::apk_separator)); }

std::string name_by_path(const decode::Binary& binary) {
    constexpr std::string_view deleted = " (deleted)";
    if (binary.path == kernel_mapping_name) return "vmlinux";
    std::string path = whole_file(binary.path);
    if (path.ends_with(deleted)) path.resize(path.size() - deleted.size());
    if (path.starts_with('[') && path != "[vdso]") return fmt::format("{}.ko", path.substr(1, path.find(']') - 1));
    const std::string relative = std::filesystem::path(path).relative_path();
    return tracefile::is_confined_name(relative) ? relative : std::string(file_name(path));
}

void add_debug_files(const disasm::Image& image, const std::string& binary_name, tracefile::ArchivedCode& code) {
    for (const std::string& path : image.debug_files()) {
        const std::string id = disasm::build_id_of_file(path);
        if (id.size() >= 4) {
            code.emplace(name_by_build_id(id, ".debug"), path);
        } else if (image.build_id().empty()) {
            code.emplace(std::filesystem::path(binary_name).replace_filename(".debug") / file_name(path), path);
        } else {
            code.emplace(file_name(path), path);
        }
    }
}

tracefile::ArchivedCode choose_archived_code(const tracefile::Trace& trace,
                                             std::span<const decode::Binary* const> binaries,
                                             const disasm::SearchPaths& paths) {
    tracefile::ArchivedCode code;
    // A binary's own image may be the kernel's saved text, which is packed with the trace. This finds the file.
    disasm::CodeFinder finder(paths);
    for (const decode::Binary* binary : binaries) {
        const auto image = finder.find(binary->path, binary->build_id, binary->code_hash).image;
        if (!image || trace.embedded_code.contains(image->file())) continue;
        if (trace.saved_binaries.contains(disasm::code_id_of(*image).name())) continue;
        const auto embedded = paths.embedded.find(image->file());
        const tracefile::ArchivedCode::mapped_type content =
            embedded == paths.embedded.end() ? tracefile::ArchivedCode::mapped_type(whole_file(image->file()))
                                             : embedded->second;
        std::string name = name_by_path(*binary);
        // Two builds can have run under one path.
        if (code.contains(name) && !is_in_apk(image->file())) {
            name = image->build_id().size() >= 4
                       ? name_by_build_id(image->build_id(), "/elf")
                       : fmt::format("{}/{}", tracefile::archive_layout::saved_binary_folder, image->code_hash());
        }
        code.emplace(name, content);
        add_debug_files(*image, name, code);
    }
    for (const std::string& path : trace.jit_files) code.emplace(file_name(path), path);
    return code;
}

bool is_absent_vdso(const decode::Binary* binary) {
    return binary->path == "[vdso]" && !binary->image && !binary->build_id.empty();
}

}  // namespace

ArchiveContents choose_archive_contents(TraceInput& input, const std::function<EmbeddedCode()>& own_vdso) {
    const tracefile::Trace& trace = input.trace();
    const BinaryChoice& chosen = input.options().binaries;
    decode::Outcome outcome;
    input.count_whatever_decodes(outcome);
    chosen.require_each_in(input.binaries_reached(), outcome.gaps);

    std::vector<const decode::Binary*> binaries;
    if (trace.memories.empty()) binaries = input.decoder().binaries_reached();
    std::erase_if(binaries, [&chosen](const decode::Binary* binary) { return !chosen.selects(binary->path); });
    disasm::SearchPaths paths = decode::with_own_code(trace, input.options().search_paths());
    if (std::ranges::any_of(binaries, is_absent_vdso)) paths.embedded.merge(own_vdso());

    ArchiveContents contents{choose_archived_code(trace, binaries, paths), outcome.gaps};
    if (outcome.account.instructions == 0) contents.why_empty = input.decoder().explain_emptiness(outcome);
    if (contents.code.contains("[vdso]")) {
        std::erase_if(contents.gaps, [](const auto& gap) {
            return gap.first.cause == decode::GapCause::missing_code && gap.first.detail == "[vdso]";
        });
    }
    return contents;
}

}  // namespace cstrace::analysis
