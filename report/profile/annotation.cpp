#include "report/profile/annotation.h"

#include <map>
#include <span>

#include "analysis/names.h"
#include "analysis/profile/loops.h"
#include "base/error.h"
#include "base/style.h"
#include "base/text.h"
#include "disasm/instructions.h"
#include "report/text/code_text.h"
#include "report/text/columns.h"

namespace cstrace::report {
namespace {

using NamedCounts = std::vector<std::pair<std::string, uint64_t>>;

// "main 3, parse 1, and 4 more"
std::string heaviest_names(const std::map<std::string, uint64_t>& counts) {
    constexpr size_t most = 8;
    NamedCounts heaviest(counts.begin(), counts.end());
    const size_t total = keep_heaviest(heaviest, most, [](const auto& entry) { return entry.second; });
    std::vector<std::string> parts;
    for (const auto& [name, count] : heaviest) parts.push_back(fmt::format("{} ({})", name, with_commas(count)));
    if (total > most) parts.push_back(fmt::format("and {} more", total - most));
    return join(parts, ", ");
}

std::span<const decode::EdgeCount> edges_from(const decode::BinaryProfile& binary, uint64_t address) {
    return {std::ranges::lower_bound(binary.edges, address, {}, &decode::EdgeCount::from),
            std::ranges::upper_bound(binary.edges, address, {}, &decode::EdgeCount::from)};
}

std::string function_around(const decode::BinaryProfile& binary, uint64_t address) {
    const disasm::Symbol* symbol = binary.image ? binary.image->symbol_at(address) : nullptr;
    return analysis::place_name(binary.path, binary.image.get(), symbol != nullptr ? symbol->address : address);
}

class Annotator {
public:
    Annotator(const decode::Profile& profile, const decode::BinaryProfile& binary, const disasm::Symbol& symbol,
              Output& out)
        : profile_(profile),
          binary_(binary),
          image_(*binary.image),
          start_(symbol.address),
          end_(symbol.address + symbol.size),
          out_(out),
          style_(out.wants_colour()),
          code_(disasm::instructions_in(image_, start_, end_)),
          flow_(code_.size()) {
        count_instructions();
        for (size_t i = 0; i < code_.size(); ++i) link(i);
    }

    void write(const decode::FunctionCount& function, SourceQuoter& quoter) {
        write_heading(function);
        const std::vector<analysis::Loop> loops = analysis::find_loops(flow_);
        disasm::Disassembler disassembler;
        disasm::SourceLine last_line;
        for (size_t i = 0; i < code_.size(); ++i) {
            const disasm::Instruction& instruction = code_[i];
            if (const auto line = image_.line_at(instruction.address); line && !same_line(*line, last_line)) {
                out_.print("{:{}}  {}\n", "", width_, style_.source(quoter.quote(*line)));
                last_line = *line;
            }
            if (const auto loop = std::ranges::find(loops, i, &analysis::Loop::head); loop != loops.end())
                write_loop(*loop);
            for (const ShownInstruction& shown :
                 show_instructions(disassembler, image_, instruction.isa, instruction.address, instruction.end())) {
                write_instruction(i, shown.text);
            }
        }
    }

private:
    size_t index_of(uint64_t address) const {
        return std::ranges::lower_bound(code_, address, {}, &disasm::Instruction::address) - code_.begin();
    }
    bool stays_inside(const decode::EdgeCount& edge) const {
        return edge.flow == disasm::Flow::jump && edge.to_binary.empty() && edge.to >= start_ && edge.to < end_;
    }

    void count_instructions() {
        for (const decode::RangeCount& range : binary_.ranges) {
            if (range.end <= start_ || range.start >= end_) continue;
            for (size_t i = index_of(range.start); i < index_of(range.end); ++i) flow_[i].count += range.count;
        }
        for (const analysis::FlowNode& node : flow_) width_ = std::max(width_, with_commas(node.count).size() + 2);
    }

    void link(size_t i) {
        analysis::FlowNode& node = flow_[i];
        node.conditional = code_[i].branch.conditional;
        uint64_t onward = node.count;
        for (const decode::EdgeCount& edge : edges_from(binary_, code_[i].address)) {
            if (edge.flow != disasm::Flow::call) onward -= std::min(onward, edge.count);
            if (stays_inside(edge) && index_of(edge.to) < code_.size()) {
                node.successors.push_back({index_of(edge.to), edge.count});
            }
        }
        if (i + 1 == code_.size()) return;
        onward = std::min(onward, flow_[i + 1].count);  // a call need not return
        if (onward != 0) node.successors.push_back({i + 1, onward});
    }

    const decode::BinaryProfile* destination(const decode::EdgeCount& edge) const {
        if (edge.to_binary.empty()) return &binary_;
        const auto found = std::ranges::find(profile_.binaries, edge.to_binary, &decode::BinaryProfile::path);
        return found != profile_.binaries.end() ? &*found : nullptr;
    }

    std::string target_name(const decode::EdgeCount& edge) const {
        const decode::BinaryProfile* binary = destination(edge);
        if (edge.to == 0) return edge.to_binary.empty() ? "[unknown]" : printable(file_name(edge.to_binary));
        return analysis::place_name(binary != nullptr ? binary->path : edge.to_binary,
                                    binary != nullptr ? binary->image.get() : nullptr, edge.to);
    }

    void write_heading(const decode::FunctionCount& function) const {
        out_.print("\n{} in {}\n", style_.heading(printable(function.name)), printable(binary_.path));
        out_.print("  {} ({}), {}{}\n", counted(function.instructions, "instruction"),
                   share_text(function.instructions, profile_.instructions), counted(function.calls, "call"),
                   function.cycles != 0 ? ", " + counted(function.cycles, "cycle") : "");
        std::map<std::string, uint64_t> callers, callees;
        for (const decode::BinaryProfile& other : profile_.binaries) {
            for (const decode::EdgeCount& edge : other.edges) {
                if (edge.flow != disasm::Flow::call && edge.flow != disasm::Flow::jump) continue;
                const bool from_here = &other == &binary_ && edge.from >= start_ && edge.from < end_;
                if (from_here && stays_inside(edge)) continue;
                const bool to_this_binary =
                    edge.to_binary.empty() ? &other == &binary_ : edge.to_binary == binary_.path;
                if (to_this_binary && edge.to == start_) callers[function_around(other, edge.from)] += edge.count;
                if (from_here) callees[target_name(edge)] += edge.count;
            }
        }
        if (!callers.empty()) out_.print("  called by {}\n", heaviest_names(callers));
        if (!callees.empty()) out_.print("  calls {}\n", heaviest_names(callees));
        out_.write("\n");
    }

    void write_loop(const analysis::Loop& loop) const {
        std::string text = "loop: " + counted(loop.trips, "trip");
        if (loop.entries != 0) {
            text += fmt::format(", entered {}, {:.1f} trips on average", counted(loop.entries, "time"),
                                static_cast<double>(loop.trips) / static_cast<double>(loop.entries));
        }
        out_.print("{:{}}  {}\n", "", width_, style_.event(text));
    }

    void write_instruction(size_t i, const std::string& text) const {
        const uint64_t address = code_[i].address, count = flow_[i].count;
        const std::string line =
            fmt::format("{:>{}}  {:>8x}  {}", count == 0 ? "-" : with_commas(count), width_, address, text);
        out_.write(count == 0 ? style_.faint(line) : line);
        const auto branch = std::ranges::lower_bound(binary_.branches, address, {}, &decode::BranchCount::address);
        if (branch != binary_.branches.end() && branch->address == address) {
            const uint64_t runs = branch->taken + branch->not_taken;
            out_.write(style_.taken(fmt::format("  taken {} ({} of {})", share_text(branch->taken, runs),
                                                with_commas(branch->taken), with_commas(runs))));
        }
        out_.write("\n");
        if (code_[i].branch.indirect && code_[i].branch.flow != disasm::Flow::function_return)
            write_targets(address, count);
    }

    void write_targets(uint64_t address, uint64_t runs) const {
        const std::span<const decode::EdgeCount> all = edges_from(binary_, address);
        std::vector<decode::EdgeCount> edges(all.begin(), all.end());
        keep_heaviest(edges, 0, [](const decode::EdgeCount& edge) { return edge.count; });
        for (const decode::EdgeCount& edge : edges) {
            out_.print("{:{}}-> {}  {} ({})\n", "", width_ + 14, style_.name(target_name(edge)),
                       share_text(edge.count, runs), with_commas(edge.count));
        }
    }

    const decode::Profile& profile_;
    const decode::BinaryProfile& binary_;
    const disasm::Image& image_;
    uint64_t start_;
    uint64_t end_;
    Output& out_;
    Style style_;
    std::vector<disasm::Instruction> code_;
    std::vector<analysis::FlowNode> flow_;  // one node an instruction
    size_t width_ = 0;                      // of the counts
};

}  // namespace

void write_annotation(const decode::Profile& profile, const std::string& name,
                      const std::vector<std::string>& source_roots, Output& out) {
    SourceQuoter quoter(source_roots);
    std::vector<std::string> others;
    bool found = false;
    for (const decode::BinaryProfile& binary : profile.binaries) {
        for (const decode::FunctionCount& function : binary.functions) {
            if (!analysis::names_function(name, function.name)) {
                others.push_back(function.name);
                continue;
            }
            const disasm::Symbol* symbol = binary.image ? binary.image->symbol_at(function.address) : nullptr;
            if (symbol == nullptr) {
                fail(
                    "annotating {} needs the build of {} that was traced, with its symbols; say where it is with "
                    "--symfs",
                    name, binary.path);
            }
            Annotator(profile, binary, *symbol, out).write(function, quoter);
            found = true;
        }
    }
    if (!found) analysis::fail_no_function(name, others);
}

}  // namespace cstrace::report
