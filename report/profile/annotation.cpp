#include "report/profile/annotation.h"

#include <algorithm>
#include <map>

#include "base/style.h"
#include "base/text.h"
#include "report/text/code_text.h"
#include "report/text/columns.h"
#include "report/text/places.h"

namespace cstrace::report {
namespace {

std::string name_of_end(const analysis::Transfer& transfer) {
    if (transfer.binary.empty()) return "[unknown]";
    if (transfer.address == 0) return printable(file_name(transfer.binary));
    return place_name(transfer.binary, transfer.image, transfer.address);
}

// "main (3), parse (1), and 4 more"
std::string heaviest_names(const std::vector<analysis::Transfer>& transfers) {
    constexpr size_t most = 8;
    std::map<std::string, uint64_t> counts;
    for (const analysis::Transfer& transfer : transfers) counts[name_of_end(transfer)] += transfer.count;
    std::vector<std::pair<std::string, uint64_t>> heaviest(counts.begin(), counts.end());
    const size_t total = keep_heaviest(heaviest, most, [](const auto& entry) { return entry.second; });
    std::vector<std::string> parts;
    parts.reserve(heaviest.size() + 1);
    for (const auto& [name, count] : heaviest) parts.push_back(fmt::format("{} ({})", name, with_commas(count)));
    if (total > most) parts.push_back(fmt::format("and {} more", total - most));
    return join(parts, ", ");
}

class AnnotationWriter {
public:
    AnnotationWriter(const analysis::AnnotatedFunction& function, Output& out)
        : annotated_(function), out_(out), style_(out.wants_colour()) {
        for (const analysis::AnnotatedInstruction& each : function.code)
            width_ = std::max(width_, with_commas(each.count).size() + 2);
    }

    void write_heading(uint64_t all_instructions) const {
        const decode::FunctionCount& function = annotated_.function;
        out_.print("\n{} in {}\n", style_.heading(printable(function.name)), printable(annotated_.binary.path));
        out_.print("  {} ({}), {}{}\n", counted(function.instructions, "instruction"),
                   share_text(function.instructions, all_instructions), counted(function.calls, "call"),
                   function.cycles != 0 ? ", " + counted(function.cycles, "cycle") : "");
        if (!annotated_.callers.empty()) out_.print("  called by {}\n", heaviest_names(annotated_.callers));
        if (!annotated_.callees.empty()) out_.print("  calls {}\n", heaviest_names(annotated_.callees));
        out_.write("\n");
    }

    void write_code(SourceQuoter& quoter) const {
        const disasm::Image& image = *annotated_.binary.image;
        auto next_loop = annotated_.loops.begin();
        disasm::Disassembler disassembler;
        disasm::SourceLine last_line;
        for (size_t i = 0; i < annotated_.code.size(); ++i) {
            const disasm::Instruction& instruction = annotated_.code[i].instruction;
            if (const auto line = image.line_at(instruction.address); line && !same_line(*line, last_line)) {
                out_.print("{:{}}  {}\n", "", width_, style_.source(quoter.quote(*line, image)));
                last_line = *line;
            }
            if (next_loop != annotated_.loops.end() && next_loop->head == i) write_loop(*next_loop++);
            for (const ShownInstruction& shown :
                 show_instructions(disassembler, image, instruction.isa, instruction.address, instruction.end())) {
                write_instruction(annotated_.code[i], shown.text);
            }
        }
    }

private:
    void write_loop(const analysis::Loop& loop) const {
        std::string text = "loop: " + counted(loop.trips, "trip");
        if (loop.entries != 0) {
            text += fmt::format(", entered {}, {:.1f} trips on average", counted(loop.entries, "time"),
                                static_cast<double>(loop.trips) / static_cast<double>(loop.entries));
        }
        out_.print("{:{}}  {}\n", "", width_, style_.event(text));
    }

    void write_instruction(const analysis::AnnotatedInstruction& annotated, const std::string& text) const {
        const uint64_t count = annotated.count;
        const std::string line = fmt::format("{:>{}}  {:>8x}  {}", count == 0 ? "-" : with_commas(count), width_,
                                             annotated.instruction.address, text);
        out_.write(count == 0 ? style_.faint(line) : line);
        if (const decode::BranchCount* branch = annotated.branch) {
            const uint64_t runs = branch->taken + branch->not_taken;
            out_.write(style_.taken(fmt::format("  taken {} ({} of {})", share_text(branch->taken, runs),
                                                with_commas(branch->taken), with_commas(runs))));
        }
        out_.write("\n");
        for (const analysis::Transfer& target : annotated.targets) {
            out_.print("{:{}}-> {}  {} ({})\n", "", width_ + 14, style_.name(name_of_end(target)),
                       share_text(target.count, count), with_commas(target.count));
        }
    }

    const analysis::AnnotatedFunction& annotated_;
    Output& out_;
    Style style_;
    size_t width_ = 0;  // of the column of counts
};

}  // namespace

void write_annotation(const std::vector<analysis::AnnotatedFunction>& functions, uint64_t all_instructions,
                      const SourceSearch& sources, Output& out) {
    SourceQuoter quoter(sources);
    for (const analysis::AnnotatedFunction& function : functions) {
        const AnnotationWriter writer(function, out);
        writer.write_heading(all_instructions);
        writer.write_code(quoter);
    }
}

}  // namespace cstrace::report
