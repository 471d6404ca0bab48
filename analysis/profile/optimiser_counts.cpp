#include "analysis/profile/optimiser_counts.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace cstrace::analysis {
namespace {

bool is_library(const decode::BinaryProfile& binary) {
    const std::string_view name = file_name(binary.path);
    return name.starts_with('[') || name.ends_with(".so") || name.find(".so.") != std::string_view::npos;
}

uint64_t last_instruction(const disasm::Image& image, const decode::RangeCount& range) {
    if (range.isa != disasm::Isa::t32) return range.end - 4;
    const Bytes code = image.code_at(range.start);
    uint64_t last = 0;
    for (uint64_t at = 0; at + 2 <= std::min<uint64_t>(code.size(), range.end - range.start);) {
        last = at;
        at += disasm::t32_size(load<uint16_t>(&code[at]));
    }
    return range.start + last;
}

bool stays_in_binary(const decode::EdgeCount& edge) { return edge.to_binary.empty(); }

// How often each function was entered from outside the binary, which its own edges do not show.
std::map<uint64_t, uint64_t> calls_from_outside(const decode::BinaryProfile& binary) {
    std::map<uint64_t, uint64_t> calls;
    for (const decode::FunctionCount& function : binary.functions) calls[function.address] = function.calls;
    for (const decode::EdgeCount& edge : binary.edges) {
        const auto callee = calls.find(edge.to);
        if (!stays_in_binary(edge) || callee == calls.end()) continue;
        const bool is_own_loop =
            edge.flow == disasm::Flow::jump && binary.image->symbol_at(edge.from) == binary.image->symbol_at(edge.to);
        if (!is_own_loop) callee->second -= std::min(callee->second, edge.count);
    }
    std::erase_if(calls, [](const auto& entry) { return entry.second == 0; });
    return calls;
}

}  // namespace

const decode::BinaryProfile& binary_to_optimise(const decode::Profile& profile) {
    std::vector<const decode::BinaryProfile*> programs;
    std::string all;
    for (const decode::BinaryProfile& binary : profile.binaries) {
        if (!is_library(binary) || profile.binaries.size() == 1) programs.push_back(&binary);
        all += fmt::format("\n{}, build ID {}: {}", printable(binary.path),
                           binary.build_id.empty() ? "none" : binary.build_id,
                           counted(binary.instructions, "instruction"));
    }
    for (const auto& [gap, count] : profile.gaps) {
        if (programs.empty() && gap.is_of_code() && gap.detail.starts_with('/')) {
            fail("the profile would be empty without {}: {}", gap.detail, gap.explanation);
        }
    }
    if (profile.binaries.empty()) fail("the profile would be empty, since no code ran in it");
    if (programs.size() != 1) {
        fail(
            "a profile for an optimiser covers one build of one binary; choose it with --binary, or give fewer "
            "traces:{}",
            all);
    }
    const decode::BinaryProfile& binary = *programs.front();
    if (!binary.image || binary.image->segments().empty()) {
        fail("this format needs the build of {} that was traced; say where it is with --symfs", binary.path);
    }
    if (binary.ranges.empty()) fail("the profile would be empty, since no code of {} ran", binary.path);
    return binary;
}

Rebase counted_from(uint64_t base) {
    return [base](uint64_t address) { return address - base; };
}

Rebase file_offsets_in(const disasm::Image& image) {
    return [&image](uint64_t address) -> uint64_t {
        for (const disasm::Segment& segment : image.segments()) {
            if (address - segment.address < segment.bytes.size())
                return address - segment.address + segment.file_offset;
        }
        return 0;
    };
}

PairCounts range_counts(const decode::BinaryProfile& binary, const Rebase& rebase) {
    PairCounts ranges;
    for (const decode::RangeCount& range : binary.ranges) {
        ranges[{rebase(range.start), rebase(last_instruction(*binary.image, range))}] += range.count;
    }
    return ranges;
}

PairCounts branch_counts(const decode::BinaryProfile& binary, const Rebase& rebase, uint64_t outside) {
    PairCounts branches;
    for (const decode::EdgeCount& edge : binary.edges) {
        branches[{rebase(edge.from), stays_in_binary(edge) ? rebase(edge.to) : outside}] += edge.count;
    }
    for (const auto& [address, count] : calls_from_outside(binary)) branches[{outside, rebase(address)}] += count;
    return branches;
}

}  // namespace cstrace::analysis
