#include "analysis/diff/parting.h"

#include <algorithm>

#include "analysis/calls/stack_tracker.h"

namespace cstrace::analysis {
namespace {

// Notes the call sites on the stack at the selected instruction, innermost first.
class StackSnapshot final : public StackTracker {
public:
    explicit StackSnapshot(FunctionTable& functions)
        : StackTracker(functions, [this](const decode::Context&) -> StackListener& { return null_listener_; }) {}

    void on_run(const decode::Block& block, bool taken) override {
        StackTracker::on_run(block, taken);
        if (!shown()) return;
        const decode::Block* site = &block;
        const std::vector<CallStack::Frame>& frames = current().frames();
        for (size_t i = frames.size(); i-- > 0 && site != nullptr; site = frames[i].call) {
            sites.push_back({site->start.binary, site->last_address(), site->start.bias});
        }
    }

    void on_runs(std::span<const decode::Run> runs) override {
        for (const decode::Run& run : runs) on_run(*run.block, run.taken);
    }

    std::vector<decode::Location> sites;

private:
    StackListener null_listener_;
};

Continuation continuation_after(const Segment& segment, bool at_shared_branch) {
    using enum Continuation::Kind;
    if (segment.end == Segment::End::finished) return {ends};
    if (segment.end == Segment::End::diverted) return {diverted};
    if (!at_shared_branch) return {runs_on_to, segment.last};
    return {segment.end == Segment::End::taken ? takes_branch : skips_branch};
}

Continuation continuation_with(const std::optional<Segment>& next) {
    return next ? Continuation{Continuation::Kind::jumps_to, next->first} : Continuation{};
}

// The segment that ends with the last instruction that two threads share.
struct SharedEnd {
    std::optional<Segment> segment;
    size_t run = 0;
    std::array<Continuation, 2> continuations;
};

SharedEnd shared_end_of(const ThreadPair::Side& a, const ThreadPair::Side& b) {
    const std::optional<Segment>& in_a = a.first_different;
    const std::optional<Segment>& in_b = b.first_different;
    if (!in_a || !in_b || in_a->first_key != in_b->first_key) {
        return {a.last_shared, 0, {continuation_with(in_a), continuation_with(in_b)}};
    }
    const bool together = in_a->last_key == in_b->last_key;
    const size_t shorter = in_b->last.address < in_a->last.address ? 1 : 0;
    SharedEnd end{shorter == 1 ? in_b : in_a,
                  shorter,
                  {continuation_after(*in_a, together), continuation_after(*in_b, together)}};
    if (!together) end.continuations[1 - shorter] = {Continuation::Kind::runs_on};
    return end;
}

Parting::History history_of(const TracedRun& traced, size_t run, ThreadKey thread, uint64_t number) {
    constexpr uint64_t instructions_kept = 12;
    FunctionTable functions;
    StackSnapshot stack(functions);
    Selection selection{.thread = thread, .range = InstructionRange{number, number}};
    walk_selected(traced.trace, traced.walk, selection, stack);
    selection.range = {number - std::min(number, instructions_kept) + 1, number};
    return {run, std::move(stack.sites), &traced.trace, select_from(traced.trace, traced.walk, selection)};
}

}  // namespace

std::vector<Parting> find_partings(const std::array<TracedRun, 2>& runs, const std::vector<ThreadPair>& pairs) {
    constexpr size_t most_histories = 3;
    size_t histories = 0;
    std::vector<Parting> partings;
    for (const ThreadPair& pair : pairs) {
        if (pair.same) continue;
        Parting& parting = partings.emplace_back(Parting{&pair});
        const auto& [a, b] = pair.sides;
        if (!a || !b) continue;
        const SharedEnd end = shared_end_of(*a, *b);
        parting.continuations = end.continuations;
        if (!end.segment) continue;
        parting.last_shared = end.segment->last;
        if (!pair.stopped_by && histories++ < most_histories) {
            parting.history = history_of(runs[end.run], end.run, (end.run == 0 ? a : b)->thread, end.segment->number);
        }
    }
    return partings;
}

}  // namespace cstrace::analysis
