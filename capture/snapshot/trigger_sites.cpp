#include "capture/snapshot/trigger_sites.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "disasm/file_facts.h"
#include "disasm/image.h"

namespace cstrace::capture {
namespace {

// The sites are file offsets. Within one segment, those are as far apart as addresses.
void find_exits(Bytes file, const std::vector<disasm::FileRange>& parts, TriggerSites& sites) {
    const auto is_inside = [&](uint64_t offset) {
        return std::ranges::any_of(parts, [&](const auto& part) { return offset - part.offset < part.size; });
    };
    for (const disasm::FileRange& part : parts) {
        for (uint64_t at = part.offset; at + 4 <= std::min<uint64_t>(part.offset + part.size, file.size()); at += 4) {
            const disasm::Branch branch = disasm::a64::classify(load<uint32_t>(&file[at]), at);
            if (branch.flow == disasm::Flow::function_return) sites.returns.push_back(at);
            sites.has_other_exits |=
                branch.flow == disasm::Flow::jump && (branch.indirect || !is_inside(branch.target));
        }
    }
}

std::string suggest_function(const std::vector<std::string>& paths, const std::string& typed) {
    std::vector<std::string> names;
    for (const std::string& path : paths) {
        try {
            const std::shared_ptr<disasm::Image> image = disasm::Image::open_elf(path);
            for (const disasm::Symbol& symbol : image->symbols()) {
                const std::string name = disasm::demangle(symbol.name);
                if (name != typed) names.push_back(name.substr(0, name.find('(')));
            }
        } catch (const Error&) {
            // The file has gone.
        }
    }
    return suggestion(typed, names);
}

}  // namespace

TriggerFinder::TriggerFinder(Trigger trigger) : trigger_(std::move(trigger)) {
    if (trigger_.file.find('/') == std::string::npos) return;
    first_files_ = {trigger_.file};
    if (read_file_offsets(trigger_.file).entries.empty()) throw Error(why_not_found());
}

bool TriggerFinder::is_wanted(const std::string& root, const std::string& path) const {
    std::error_code ignored;
    return path.starts_with('/') && (trigger_.file.empty() || file_name(path) == trigger_.file ||
                                     std::filesystem::equivalent(root + path, trigger_.file, ignored));
}

TriggerSites TriggerFinder::read_file_offsets(const std::string& path) {
    const std::vector<disasm::FileRange> parts = disasm::function_file_ranges(path, trigger_.function);
    TriggerSites sites;
    for (const disasm::FileRange& part : parts) {
        found_resolver_ |= part.is_resolver;
        if (!part.is_cold && !part.is_resolver) sites.entries.push_back(part.offset);
    }
    if (!sites.entries.empty()) find_exits(MappedFile(path).bytes(), parts, sites);
    return sites;
}

TriggerSites TriggerFinder::in_mapping(const std::string& root, const std::string& path, uint64_t start, uint64_t size,
                                       uint64_t file_offset) {
    if (!is_wanted(root, path)) return {};
    const auto [known, is_new] = by_file_.try_emplace(version_of_file(root + path));
    try {
        constexpr size_t most_files = 8;
        if (is_new) known->second = read_file_offsets(root + path);
        if (is_new && first_files_.size() < most_files) first_files_.push_back(path);
    } catch (const Error&) {
        return {};  // it is no program for Arm, or is gone
    }
    TriggerSites sites = known->second;
    for (std::vector<uint64_t>* places : {&sites.entries, &sites.returns}) {
        std::erase_if(*places, [&](uint64_t offset) { return offset - file_offset >= size; });
        for (uint64_t& place : *places) place += start - file_offset;
    }
    found_ |= !sites.entries.empty();
    return sites;
}

std::string TriggerFinder::why_not_found() const {
    const std::string& name = trigger_.function;
    if (found_resolver_) {
        return fmt::format(
            "--trigger {} is an indirect function, whose code has other names; name one of those, or "
            "its caller",
            name);
    }
    const std::string hint = suggest_function(first_files_, name);
    return fmt::format("{} function {}{}",
                       trigger_.file.empty() ? "the workload's programs and libraries have no"
                                             : fmt::format("the workload has no {} with a", trigger_.file),
                       name, hint.empty() ? "; it may have been inlined or stripped" : hint);
}

}  // namespace cstrace::capture
