#include "report/path/diff_text.h"

#include <map>

#include "analysis/calls/stack_tracker.h"
#include "analysis/names.h"
#include "base/style.h"
#include "base/text.h"
#include "report/path/listing.h"
#include "report/text/code_text.h"
#include "report/text/columns.h"

namespace cstrace::report {
namespace {

constexpr std::array<std::string_view, 2> run_names{"A", "B"};

// "parse+0x24 (parse.c:17)"
std::string place_and_line(const decode::Location& location) {
    const std::string line = analysis::line_name(location.binary->image.get(), location.address);
    return line.empty() ? analysis::place_name(location) : fmt::format("{} ({})", analysis::place_name(location), line);
}

// Notes the call sites on the stack at the selected instruction, innermost first.
class StackSnapshot final : public analysis::StackTracker {
public:
    explicit StackSnapshot(analysis::FunctionTable& functions)
        : analysis::StackTracker(functions,
                                 [this](const decode::Context&) -> analysis::StackListener& { return nobody_; }) {}

    void on_run(const decode::Block& block, bool taken) override {
        analysis::StackTracker::on_run(block, taken);
        if (!shown()) return;
        const decode::Block* site = &block;
        const std::vector<analysis::CallStack::Frame>& frames = current().frames();
        for (size_t i = frames.size(); i-- > 0 && site != nullptr; site = frames[i].call) {
            sites.push_back({site->start.binary, site->last_address(), site->start.bias});
        }
    }

    void on_runs(std::span<const decode::Run> runs) override {
        for (const decode::Run& run : runs) on_run(*run.block, run.taken);
    }

    std::vector<decode::Location> sites;

private:
    analysis::StackListener nobody_;
};

// The last instruction that two threads share, and what each did next.
struct Parting {
    std::optional<analysis::Segment> at;  // whose last instruction it is
    size_t run = 0;                       // that `at` comes from
    std::array<std::string, 2> what_next;
};

std::string how_it_ends(const analysis::Segment& segment, bool at_branch) {
    if (segment.end == analysis::Segment::End::finished) return "ends";
    if (segment.end == analysis::Segment::End::diverted) return "goes elsewhere with no branch, as for a signal";
    if (!at_branch) return "goes on to " + place_and_line(segment.last);
    return segment.end == analysis::Segment::End::taken ? "takes the branch" : "does not take the branch";
}

Parting parting_of(const analysis::ThreadPair::Side& a, const analysis::ThreadPair::Side& b) {
    const std::optional<analysis::Segment>&in_a = a.first_different, &in_b = b.first_different;
    if (!in_a || !in_b || in_a->first_key != in_b->first_key) {
        const auto next = [](const std::optional<analysis::Segment>& segment) {
            return segment ? "goes to " + place_and_line(segment->first) : "ends";
        };
        return {a.last_shared, 0, {next(in_a), next(in_b)}};
    }
    const bool together = in_a->last_key == in_b->last_key;
    const bool b_is_shorter = in_b->last.address < in_a->last.address;
    Parting parting{b_is_shorter ? in_b : in_a, b_is_shorter ? 1U : 0U};
    parting.what_next = {how_it_ends(*in_a, together), how_it_ends(*in_b, together)};
    if (!together) parting.what_next[1 - parting.run] = "goes on";
    return parting;
}

class PartingWriter {
public:
    PartingWriter(const std::array<analysis::TracedRun, 2>& runs, const std::vector<std::string>& source_roots,
                  Output& out)
        : runs_(runs), source_roots_(source_roots), out_(out), style_(out.wants_colour()) {}

    void write(const analysis::ThreadPair& pair) {
        const auto &a = pair.sides[0], &b = pair.sides[1];
        out_.write("\n");
        if (!a || !b) {
            if (a) out_.print("A's {} has no counterpart in B.\n", a->name);
            if (b) out_.print("B's {} has no counterpart in A.\n", b->name);
            return;
        }
        const std::string who = fmt::format("A's {} and B's {}", a->name, b->name);
        const Parting parting = parting_of(*a, *b);
        if (pair.stopped_by) {
            out_.print("{} of {}.\n", style_.problem("A gap stops the comparison"), who);
            out_.print("  The gap is in {} ({}), and may be the only cause of the first difference:\n",
                       run_names[pair.stopped_side], analysis::gap_name(*pair.stopped_by));
            if (parting.at) out_.print("  after {}\n", place_and_line(parting.at->last));
        } else if (parting.at) {
            out_.write(style_.heading(fmt::format("{} part at {}", who, place_and_line(parting.at->last))) + '\n');
            write_source_line(parting.at->last);
        } else {
            out_.write(style_.heading(who + " start in different places") + '\n');
        }
        for (size_t run = 0; run < 2; ++run) out_.print("  {} {}\n", run_names[run], parting.what_next[run]);
        constexpr size_t most_in_detail = 3;  // each costs two more walks
        if (parting.at && !pair.stopped_by && detailed_++ < most_in_detail) {
            write_details(parting.run, (parting.run == 0 ? a : b)->thread, parting.at->number);
        }
    }

private:
    void write_source_line(const decode::Location& location) const {
        const std::optional<disasm::SourceLine> line = location.binary->image->line_at(location.address);
        if (line) out_.print("  {}\n", style_.source(SourceQuoter(source_roots_).quote(*line)));
    }

    void write_details(size_t run, analysis::ThreadKey thread, uint64_t number) const {
        constexpr uint64_t instructions_shown = 12;
        constexpr size_t frames_shown = 32;
        const analysis::TracedRun& traced = runs_[run];
        analysis::FunctionTable functions;
        StackSnapshot stack(functions);
        analysis::Selection selection{.thread = thread, .range = analysis::InstructionRange{number, number}};
        analysis::walk_selected(traced.trace, traced.walk, selection, stack);
        out_.print("\n{}\n", style_.heading("Call stack"));
        for (size_t i = 0; i < std::min(stack.sites.size(), frames_shown); ++i) {
            out_.print("  #{:<2} {}\n", i, place_and_line(stack.sites[i]));
        }
        if (stack.sites.size() > frames_shown) out_.print("  and {} more\n", stack.sites.size() - frames_shown);

        out_.print("\n{}\n",
                   style_.heading(fmt::format("The last instructions that they share, in {}", run_names[run])));
        selection.range = {number - std::min(number, instructions_shown) + 1, number};
        write_listing(traced.trace, traced.walk, selection, {true, true, source_roots_}, out_);
    }

    const std::array<analysis::TracedRun, 2>& runs_;
    const std::vector<std::string>& source_roots_;
    Output& out_;
    Style style_;
    size_t detailed_ = 0;
};

struct FunctionInBoth {
    std::string binary;
    std::string name;
    std::array<uint64_t, 2> instructions{};
    std::array<uint64_t, 2> calls{};

    uint64_t difference() const { return std::ranges::max(instructions) - std::ranges::min(instructions); }
};

std::vector<FunctionInBoth> pair_functions(const std::array<decode::Profile, 2>& profiles,
                                           const analysis::BinaryFilter& selects) {
    std::map<std::pair<std::string_view, std::optional<uint64_t>>, FunctionInBoth> by_place;
    for (size_t run = 0; run < 2; ++run) {
        for (const decode::BinaryProfile& binary : profiles[run].binaries) {
            if (selects && !selects(binary.path)) continue;
            const std::string_view file = file_name(binary.path);
            const auto add = [&](std::optional<uint64_t> address, const decode::FunctionCount& function) {
                FunctionInBoth& both = by_place[{binary.build_id.empty() ? file : binary.build_id, address}];
                both.binary = file;
                both.name = function.name;
                both.instructions[run] += function.instructions;
                both.calls[run] += function.calls;
            };
            uint64_t unnamed = binary.instructions;
            for (const decode::FunctionCount& function : binary.functions) {
                add(function.address, function);
                unnamed -= std::min(unnamed, function.instructions);
            }
            add(std::nullopt, {.name = "[no symbol]", .instructions = unnamed});
        }
    }
    std::vector<FunctionInBoth> differing;
    for (auto& [place, both] : by_place) {
        if (both.difference() != 0) differing.push_back(std::move(both));
    }
    return differing;
}

}  // namespace

void write_partings(const std::array<analysis::TracedRun, 2>& runs, const std::vector<analysis::ThreadPair>& pairs,
                    const std::vector<std::string>& source_roots, Output& out) {
    PartingWriter writer(runs, source_roots, out);
    for (const analysis::ThreadPair& pair : pairs) {
        if (!pair.same) writer.write(pair);
    }
}

void write_count_differences(const std::array<decode::Profile, 2>& profiles, const analysis::BinaryFilter& binary,
                             size_t top, Output& out) {
    std::vector<FunctionInBoth> functions = pair_functions(profiles, binary);
    const size_t total = keep_heaviest(functions, top, [](const FunctionInBoth& both) { return both.difference(); });
    Columns table({"B - A", "in A", "in B", "calls in A", "calls in B", "binary", "function"}, 5);
    for (const FunctionInBoth& both : functions) {
        table.add({(both.instructions[1] > both.instructions[0] ? "+" : "-") + with_commas(both.difference()),
                   with_commas(both.instructions[0]), with_commas(both.instructions[1]), with_commas(both.calls[0]),
                   with_commas(both.calls[1]), printable(both.binary), analysis::brief_name(both.name)});
    }
    table.write(out, "Functions whose instruction counts differ most", total);
}

}  // namespace cstrace::report
