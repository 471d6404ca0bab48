#include "report/profile/optimiser_profiles.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/error.h"
#include "base/text.h"

namespace cstrace::report {
namespace {

using PairCounts = std::map<std::pair<uint64_t, uint64_t>, uint64_t>;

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

void write_section(const PairCounts& counts, std::string_view between, Output& out) {
    out.print("{}\n", counts.size());
    for (const auto& [ends, count] : counts) out.print("{:x}{}{:x}:{}\n", ends.first, between, ends.second, count);
}

PairCounts ranges_above(uint64_t base, const decode::BinaryProfile& binary) {
    PairCounts ranges;
    for (const decode::RangeCount& range : binary.ranges) {
        ranges[{range.start - base, last_instruction(*binary.image, range) - base}] += range.count;
    }
    return ranges;
}

bool stays_in_binary(const decode::EdgeCount& edge) { return edge.to_binary.empty() && edge.to != 0; }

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

// `outside` stands for every address in another binary.
PairCounts branches_above(uint64_t base, uint64_t outside, const decode::BinaryProfile& binary) {
    PairCounts branches;
    for (const decode::EdgeCount& edge : binary.edges) {
        branches[{edge.from - base, stays_in_binary(edge) ? edge.to - base : outside}] += edge.count;
    }
    for (const auto& [address, count] : calls_from_outside(binary)) branches[{outside, address - base}] += count;
    return branches;
}

// BOLT does not disassemble the PLT, and would call its ranges mismatches.
bool is_in_plt(const disasm::Symbol* symbol) {
    return symbol != nullptr && (symbol->name == ".plt" || symbol->name.ends_with("@plt"));
}

// BOLT infers the not-taken edges from stretches that run from one taken branch to the next, so ranges are joined
// wherever execution went straight on. The counts do not tell which arrival at a branch took it, but every way of
// pairing them gives each edge the same count.
class FallThroughs {
public:
    struct Origin {
        uint64_t address = 0;
        bool after_call = false;  // BOLT must also count the edge from that call
        uint64_t count = 0;
    };

    explicit FallThroughs(const decode::BinaryProfile& binary) : image_(*binary.image) {
        for (const decode::EdgeCount& edge : binary.edges) {
            taken_[edge.from + 4] += edge.count;
            if (edge.flow == disasm::Flow::call) returns_[edge.from + 4] += edge.count;
        }
        for (const decode::RangeCount& range : binary.ranges) {
            if (!is_in_plt(image_.symbol_at(range.start))) add(range);
        }
        end_all_before(~uint64_t{0});
    }

    void write(Output& out) const {
        for (const auto& [stretch, count] : stretches_) {
            const auto [start, last, after_call] = stretch;
            out.print("{} {:x} {:x} {}\n", after_call ? 'f' : 'F', start, last, count);
        }
    }

private:
    // Ranges come in order, so all that end at this one's start have been added.
    void add(const decode::RangeCount& range) {
        end_all_before(range.start);
        std::vector<Origin>& leaving = open_[range.end];
        uint64_t wanted = range.count;
        const bool same_function = image_.symbol_at(range.start - 4) == image_.symbol_at(range.start);
        if (same_function && open_.contains(range.start)) {
            for (Origin& origin : open_[range.start]) {
                end(origin, range.start, take(taken_[range.start], origin.count));
                if (const uint64_t count = take(wanted, origin.count); count != 0) {
                    origin.count -= count;
                    leaving.push_back({origin.address, origin.after_call, count});
                }
            }
        }
        const uint64_t returned = same_function ? take(returns_[range.start], wanted) : 0;
        if (returned != 0) leaving.push_back({range.start, true, returned});
        if (wanted != returned) leaving.push_back({range.start, false, wanted - returned});
    }

    static uint64_t take(uint64_t& from, uint64_t most) {
        const uint64_t amount = std::min(from, most);
        from -= amount;
        return amount;
    }

    void end(Origin& origin, uint64_t end_address, uint64_t count) {
        if (count != 0) stretches_[{origin.address, end_address - 4, origin.after_call}] += count;
        origin.count -= count;
    }

    void end_all_before(uint64_t address) {
        for (; !open_.empty() && open_.begin()->first < address; open_.erase(open_.begin())) {
            for (Origin& origin : open_.begin()->second) end(origin, open_.begin()->first, origin.count);
        }
    }

    const disasm::Image& image_;
    // These three are by the address after a range's last instruction.
    std::map<uint64_t, uint64_t> taken_;
    std::map<uint64_t, uint64_t> returns_;
    std::map<uint64_t, std::vector<Origin>> open_;
    std::map<std::tuple<uint64_t, uint64_t, bool>, uint64_t> stretches_;
};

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

void write_autofdo_profile(const decode::BinaryProfile& binary, Output& out) {
    const uint64_t base = binary.image->segments().front().address;
    write_section(ranges_above(base, binary), "-", out);
    write_section({}, "", out);  // single addresses, which only sampling needs
    write_section(branches_above(base, 0, binary), "->", out);
}

void write_llvm_profile(const decode::BinaryProfile& binary, Output& out) {
    constexpr uint64_t page_mask = 0xfff;  // llvm-profgen's, whatever the target's page size
    const auto segments = binary.image->segments();
    const auto code = std::ranges::find_if(segments, &disasm::Segment::executable);
    const uint64_t base = (code != segments.end() ? code->address : 0) & ~page_mask;
    const uint64_t beyond_code = segments.back().address + segments.back().bytes.size();  // 0 would be a real address
    write_section(ranges_above(base, binary), "-", out);
    write_section(branches_above(base, beyond_code - base, binary), "->", out);
}

void write_bolt_profile(const decode::BinaryProfile& binary, Output& out) {
    if (std::ranges::any_of(binary.ranges, [](const auto& range) { return range.isa != disasm::Isa::a64; })) {
        fail("{} has 32-bit code, and BOLT only takes AArch64", binary.path);
    }
    FallThroughs(binary).write(out);
    // Trace does not tell of mispredictions.
    for (const auto& [ends, count] : branches_above(0, 0, binary))
        out.print("B {:x} {:x} {} 0\n", ends.first, ends.second, count);
}

}  // namespace cstrace::report
