#include "report/calls/slowest_text.h"

#include <algorithm>

#include "analysis/names.h"
#include "base/style.h"
#include "base/text.h"
#include "report/calls/time_text.h"
#include "report/text/columns.h"
#include "report/text/places.h"

namespace cstrace::report {
namespace {

using analysis::Detour;
using analysis::TimedCall;

std::string times_taken(const analysis::BranchRuns& branch) {
    if (branch.runs == 1) return branch.taken == 1 ? "takes the branch" : "does not take the branch";
    return fmt::format("takes the branch {} of {} times", with_commas(branch.taken), with_commas(branch.runs));
}

std::string describe_detour(const Detour& detour) {
    if (detour.kind == Detour::Kind::handler) return "a signal or an exception runs this handler in the slowest call";
    if (!detour.is_indirect && detour.slow.runs == 1 && detour.typical.runs == 1)
        return fmt::format("the slowest call {}, and a typical one does{}", times_taken(detour.slow),
                           detour.typical.taken == 1 ? "" : " not");
    if (!detour.is_indirect)
        return fmt::format("the slowest call {}, and a typical one {}", times_taken(detour.slow),
                           times_taken(detour.typical));
    return fmt::format("the slowest call goes to {}{}", place_name(detour.leads_to),
                       detour.kind == Detour::Kind::other_code ? ", and a typical one does not" : " more often");
}

class SlowestWriter {
public:
    SlowestWriter(const analysis::SlowestCalls& calls, Output& out)
        : calls_(calls), slowest_(calls.slowest.front()), out_(out), style_(out.wants_colour()) {}

    void write_summary(std::string_view function) const {
        out_.write(style_.heading(fmt::format("{} of {}", counted(calls_.calls, "call"), printable(function))));
        if (calls_.partial_calls != 0) out_.print(", {} only partly in the trace", with_commas(calls_.partial_calls));
        out_.write(calls_.emulated ? ", recorded under emulation\n" : "\n");
        out_.write(calls_.resolution.has_time()
                       ? time_legend(calls_.resolution)
                       : "The trace has too few timestamps, so calls are ranked by instructions; `cstrace record "
                         "--timestamps` records time.\n");
    }

    void write_lists() const {
        Columns slowest({"time", "off CPU", "paused", "instructions", "call", "thread", ""}, 5);
        for (const TimedCall& call : calls_.slowest) slowest.add(row_of(call, partial_note(call)));
        if (calls_.typical) slowest.add(row_of(*calls_.typical, "typical"));
        slowest.write(out_, "Slowest calls");

        Columns waiting({"time", "off CPU", "paused", "instructions", "call", "thread", "longest wait"}, 5);
        for (const TimedCall& call : calls_.longest_off_cpu) {
            const analysis::Wait& wait = call.longest_wait;
            waiting.add(row_of(call, wait.length == 0 ? ""
                                                      : fmt::format("{} in {}{}", wait.cause, name_of(call.waited_in),
                                                                    wait.overlaps_pause ? ", across a pause" : "")));
        }
        waiting.write(out_, "Calls that were longest off the CPU");
    }

    void write_detours(SourceQuoter& quoter) const {
        constexpr size_t most = 3;
        constexpr uint64_t least_share = 20;  // a twentieth of the longest
        out_.print("\n{}\n", style_.heading("Where the slowest call parts from a typical one"));
        const std::vector<Detour>& detours = calls_.comparison.detours;
        for (size_t i = 0; i < std::min(detours.size(), most); ++i) {
            if (detours[i].instructions * least_share >= detours[0].instructions) write_detour(detours[i], quoter);
        }
        if (!calls_.typical) {
            out_.write("  The trace holds no faster call whole, so there is none to compare it with.\n");
        } else if (slowest_.lacks_start) {
            out_.write("  The trace does not hold its start; a larger buffer would.\n");
        } else {
            write_what_the_path_leaves_open();
        }
    }

    void write_functions() const {
        constexpr size_t most = 5;
        const std::vector<analysis::FunctionShare>& functions = calls_.comparison.functions;
        Columns table({"time", "typical", "instructions", "typical", "function"}, 4);
        for (size_t i = 0; i < std::min(functions.size(), most); ++i) {
            const auto& [function, slow, typical] = functions[i];
            table.add({time(slow.running), calls_.typical ? time(typical.running) : "", with_commas(slow.instructions),
                       calls_.typical ? with_commas(typical.instructions) : "", name_of(function)});
        }
        table.write(out_, "Functions in which it spent more, without their callees", functions.size());
    }

    void write_hint() const {
        const int32_t tid = calls_.threads[slowest_.thread].tid;
        out_.write(style_.faint(fmt::format("\nIts path: cstrace decode {}{} --instructions {}..{}",
                                            printable(calls_.inputs[slowest_.input]),
                                            tid < 0 ? "" : fmt::format(" --tid {}", tid), slowest_.span.start + 1,
                                            slowest_.span.end)) +
                   '\n');
    }

private:
    std::string time(uint64_t value) const {
        return calls_.resolution.has_time() ? time_text(value, calls_.resolution.unit) : "";
    }
    std::string name_of(uint32_t function) const { return analysis::brief_name(calls_.functions[function].name); }

    static std::string partial_note(const TimedCall& call) {
        if (call.is_whole()) return "";
        return fmt::format("at least: the trace lacks its {}",
                           call.lacks_start ? call.lacks_end ? "start and end" : "start" : "end");
    }

    std::vector<std::string> row_of(const TimedCall& call, std::string note) const {
        std::string thread = calls_.threads[call.thread].name;
        if (calls_.inputs.size() > 1) thread += " in " + printable(file_name(calls_.inputs[call.input]));
        return {time(call.spent.running),
                time_text_if_any(call.spent.off_cpu, calls_.resolution.unit),
                time_text_if_any(call.spent.paused, calls_.resolution.unit),
                with_commas(call.spent.instructions),
                with_commas(call.number),
                std::move(thread),
                std::move(note)};
    }

    void write_detour(const Detour& detour, SourceQuoter& quoter) const {
        const disasm::Image& image = *detour.place.binary->image;
        out_.print("  {}\n", style_.name(place_name(detour.place)));
        if (const auto line = image.line_at(detour.place.address))
            out_.print("    {}\n", style_.source(quoter.quote(*line, image)));
        out_.print("    {}\n", describe_detour(detour));
        out_.print("    {} {}, {} of the call\n",
                   detour.kind == Detour::Kind::more_trips ? "the further trips of the loop run" : "that leads to",
                   counted(detour.instructions, "instruction"),
                   share_text(detour.instructions, slowest_.spent.instructions));
    }

    // Says so if the further instructions, at the typical call's pace, make up less than half of the further time.
    void write_what_the_path_leaves_open() const {
        const analysis::Spent &slow = slowest_.spent, &typical = calls_.typical->spent;
        if (calls_.comparison.detours.empty()) out_.write("  It runs no code that a typical call does not.\n");
        if (typical.running == 0 || typical.instructions == 0) return;
        const double in_time = static_cast<double>(slow.running) / static_cast<double>(typical.running);
        const double in_path = static_cast<double>(slow.instructions) / static_cast<double>(typical.instructions);
        constexpr double notable = 1.25;
        if (in_time < notable || 2 * (in_path - 1) >= in_time - 1) return;
        out_.print("  It takes {:.1f} times as long for {:.1f} times the instructions, so look beyond its path: {}.\n",
                   in_time, in_path,
                   calls_.emulated ? "at the emulator and its host" : "at caches, locks and the clock");
    }

    const analysis::SlowestCalls& calls_;
    const TimedCall& slowest_;
    Output& out_;
    Style style_;
};

}  // namespace

void write_slowest_calls(const analysis::SlowestCalls& calls, std::string_view function, const SourceSearch& sources,
                         Output& out) {
    const SlowestWriter writer(calls, out);
    SourceQuoter quoter(sources);
    writer.write_summary(function);
    writer.write_lists();
    writer.write_detours(quoter);
    writer.write_functions();
    writer.write_hint();
}

}  // namespace cstrace::report
