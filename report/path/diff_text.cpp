#include "report/path/diff_text.h"

#include "analysis/names.h"
#include "base/style.h"
#include "base/text.h"
#include "report/path/listing.h"
#include "report/text/code_text.h"
#include "report/text/columns.h"
#include "report/text/places.h"

namespace cstrace::report {
namespace {

constexpr std::array<std::string_view, 2> run_names{"A", "B"};

// "parse+0x24 (parse.c:17)"
std::string place_and_line(const decode::Location& location) {
    const std::string line = line_name(location.binary->image.get(), location.address);
    return line.empty() ? place_name(location) : fmt::format("{} ({})", place_name(location), line);
}

std::string describe_continuation(const analysis::Continuation& next) {
    using enum analysis::Continuation::Kind;
    switch (next.kind) {
    case ends: break;
    case diverted: return "goes elsewhere with no branch, as for a signal";
    case takes_branch: return "takes the branch";
    case skips_branch: return "does not take the branch";
    case jumps_to: return "goes to " + place_and_line(next.place);
    case runs_on: return "goes on";
    case runs_on_to: return "goes on to " + place_and_line(next.place);
    }
    return "ends";
}

class PartingWriter {
public:
    PartingWriter(const std::vector<std::string>& source_roots, Output& out)
        : source_roots_(source_roots), out_(out), style_(out.wants_colour()) {}

    void write(const analysis::Parting& parting) const {
        const analysis::ThreadPair& pair = *parting.threads;
        const auto &a = pair.sides[0], &b = pair.sides[1];
        out_.write("\n");
        if (!a || !b) {
            if (a) out_.print("A's {} has no counterpart in B.\n", a->name);
            if (b) out_.print("B's {} has no counterpart in A.\n", b->name);
            return;
        }
        const std::string who = fmt::format("A's {} and B's {}", a->name, b->name);
        if (pair.stopped_by) {
            out_.print("{} of {}.\n", style_.problem("A gap stops the comparison"), who);
            out_.print("  The gap is in {} ({}), and may be the only cause of the first difference:\n",
                       run_names[pair.stopped_side], gap_name(*pair.stopped_by));
            if (parting.last_shared) out_.print("  after {}\n", place_and_line(*parting.last_shared));
        } else if (parting.last_shared) {
            out_.write(style_.heading(fmt::format("{} part at {}", who, place_and_line(*parting.last_shared))) + '\n');
            write_source_line(*parting.last_shared);
        } else {
            out_.write(style_.heading(who + " start in different places") + '\n');
        }
        for (size_t run = 0; run < 2; ++run)
            out_.print("  {} {}\n", run_names[run], describe_continuation(parting.continuations[run]));
        if (parting.history) write_history(*parting.history);
    }

private:
    void write_source_line(const decode::Location& location) const {
        const std::optional<disasm::SourceLine> line = location.binary->image->line_at(location.address);
        if (line)
            out_.print("  {}\n", style_.source(SourceQuoter({source_roots_}).quote(*line, *location.binary->image)));
    }

    void write_history(const analysis::Parting::History& history) const {
        constexpr size_t frames_shown = 32;
        const std::vector<decode::Location>& sites = history.call_sites;
        out_.print("\n{}\n", style_.heading("Call stack"));
        for (size_t i = 0; i < std::min(sites.size(), frames_shown); ++i) {
            out_.print("  #{:<2} {}\n", i, place_and_line(sites[i]));
        }
        if (sites.size() > frames_shown) out_.print("  and {} more\n", sites.size() - frames_shown);

        out_.print("\n{}\n",
                   style_.heading(fmt::format("The last instructions that they share, in {}", run_names[history.run])));
        write_listing(*history.trace, history.last_instructions, {true, true, {source_roots_}}, out_);
    }

    const std::vector<std::string>& source_roots_;
    Output& out_;
    Style style_;
};

void write_count_differences(std::vector<analysis::FunctionInBoth> functions, size_t top, Output& out) {
    const size_t total =
        keep_heaviest(functions, top, [](const analysis::FunctionInBoth& both) { return both.difference(); });
    Columns table({"B - A", "in A", "in B", "calls in A", "calls in B", "binary", "function"}, 5);
    for (const analysis::FunctionInBoth& both : functions) {
        table.add({(both.instructions[1] > both.instructions[0] ? "+" : "-") + with_commas(both.difference()),
                   with_commas(both.instructions[0]), with_commas(both.instructions[1]), with_commas(both.calls[0]),
                   with_commas(both.calls[1]), printable(both.binary), analysis::brief_name(both.name)});
    }
    table.write(out, "Functions whose instruction counts differ most", total);
}

}  // namespace

void write_diff(const analysis::RunComparison& comparison, const DiffLayout& layout, Output& out) {
    for (size_t run = 0; run < 2; ++run) {
        out.print("{}: {}, {}{}\n", run_names[run], printable(layout.paths[run]),
                  counted(comparison.profiles[run].instructions, "instruction"),
                  comparison.profiles[run].emulated ? ", recorded under emulation" : "");
    }
    if (comparison.same()) {
        out.print("\nThe runs took the same path{}, in {}.\n", comparison.gaps.empty() ? "" : " outside their gaps",
                  counted(comparison.threads.size(), "thread"));
        return;
    }
    const PartingWriter writer(layout.source_roots, out);
    for (const analysis::Parting& parting : comparison.partings) writer.write(parting);
    write_count_differences(comparison.count_differences, layout.top, out);
}

}  // namespace cstrace::report
