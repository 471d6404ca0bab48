#include "analysis/calls/call_graph.h"

#include <algorithm>
#include <utility>

#include "analysis/calls/group_tracker.h"
#include "analysis/names.h"

namespace cstrace::analysis {
namespace {

constexpr uint32_t no_caller = ~uint32_t{0} - 1;

WordKey arc_key(uint32_t caller, uint32_t callee) { return {(uint64_t{caller} + 1) << 32 | callee}; }
uint32_t caller_in(WordKey key) { return (key.value >> 32) - 1; }

void sort_arcs(std::vector<CallGraph::Arc>& arcs) {
    std::ranges::sort(arcs, {}, [](const CallGraph::Arc& arc) { return std::pair(~arc.inclusive, arc.function); });
}

}  // namespace

// Counts apart from each fresh start of the stack to the next, because a later return can reveal a caller of
// everything since then.
class CallGraphBuilder::ThreadCounter final : public StackListener {
public:
    ThreadCounter(CallGraphBuilder& total, std::string name) : total_(total), name_(std::move(name)) {}

    void on_enter(uint32_t function, Entry entry, uint64_t clock) override {
        charge(clock);
        const uint64_t calls = shown_ && entry != Entry::underway && entry != Entry::caller ? 1 : 0;
        if (frames_.empty()) [[unlikely]] {
            entry == Entry::caller ? add_outermost(function) : settle();
            outermost_ = {function, calls};
        }
        const uint32_t index = arc_between(frames_.empty() ? no_caller : frames_.back().function, function);
        Tally& arc = arcs_[index];
        frames_.push_back({function, index, arc.node, instructions_});
        arc.calls += calls;
        ++arc.open;
        ++nodes_[arc.node].open;
    }
    void on_leave(uint64_t clock) override {
        charge(clock);
        const Frame& frame = frames_.back();
        for (Tally* tally : {&arcs_[frame.arc], &nodes_[frame.node]}) {
            if (--tally->open == 0) tally->inclusive += instructions_ - frame.entered;
        }
        frames_.pop_back();
    }
    void on_shown(bool shown, uint64_t clock) override {
        charge(clock);
        shown_ = shown;
    }

    void settle() {
        CallGraph& graph = total_.graph_;
        graph.nodes.resize(graph.functions.size());
        graph.instructions += std::exchange(instructions_, 0);
        for (const Tally& tally : nodes_) {
            graph.nodes[tally.function].inclusive += tally.inclusive;
            graph.nodes[tally.function].self += tally.self;
            if (tally.function == FunctionTable::too_deep && graph.too_deep_thread.empty())
                graph.too_deep_thread = name_;
        }
        for (const Tally& tally : arcs_) {
            graph.nodes[tally.function].calls += tally.calls;
            if (tally.caller == no_caller || tally.inclusive == 0) continue;
            CallGraph::Arc& arc = total_.arcs_[arc_key(tally.caller, tally.function)];
            arc = {tally.function, arc.calls + tally.calls, arc.inclusive + tally.inclusive};
        }
        nodes_.clear();
        arcs_.clear();
        node_indices_ = arc_indices_ = {};
    }

private:
    // Of a function or an arc.
    struct Tally {
        uint32_t function = 0;
        uint32_t caller = no_caller;  // of an arc
        uint32_t node = 0;            // of an arc's callee
        uint32_t open = 0;            // how many times it is on the stack now
        uint64_t calls = 0;           // of an arc
        uint64_t self = 0;            // of a function
        uint64_t inclusive = 0;
    };
    struct Frame {
        uint32_t function = 0;
        uint32_t arc = 0;
        uint32_t node = 0;
        uint64_t entered = 0;  // `instructions_` at that time
    };

    void charge(uint64_t clock) {
        const uint64_t more = clock - std::exchange(charged_, clock);
        if (!shown_ || frames_.empty()) return;
        instructions_ += more;
        nodes_[frames_.back().node].self += more;
    }

    uint32_t arc_between(uint32_t caller, uint32_t callee) {
        const auto& [key, index] = arc_indices_.find(arc_key(caller, callee));
        return key.value != 0 ? index : add_arc(caller, callee);
    }

    uint32_t add_arc(uint32_t caller, uint32_t callee) {
        arcs_.push_back({callee, caller, node_of(callee)});
        return arc_indices_[arc_key(caller, callee)] = arcs_.size() - 1;
    }

    uint32_t node_of(uint32_t function) {
        const auto& [key, index] = node_indices_.find(arc_key(no_caller, function));
        if (key.value != 0) return index;
        nodes_.push_back({function});
        return node_indices_[arc_key(no_caller, function)] = nodes_.size() - 1;
    }

    void add_outermost(uint32_t function) {
        const auto [callee, calls] = outermost_;
        arcs_[arc_between(no_caller, callee)].calls -= calls;
        Tally& arc = arcs_[arc_between(function, callee)];
        arc.calls += calls;
        arc.inclusive = instructions_;
        nodes_[node_of(function)].inclusive = instructions_;
    }

    CallGraphBuilder& total_;
    std::string name_;
    std::vector<Frame> frames_;
    std::vector<Tally> nodes_, arcs_;
    FlatMap<WordKey, uint32_t> node_indices_, arc_indices_;
    std::pair<uint32_t, uint64_t> outermost_;  // the function of the latest such frame, and 1 if it was seen called
    uint64_t instructions_ = 0;                // shown since the fresh start
    uint64_t charged_ = 0;
    bool shown_ = true;
};

void CallGraphBuilder::add(const tracefile::Trace& trace, const Walk& walk, const BinaryFilter& binary) {
    PerThread<ThreadCounter> counters;
    GroupTracker tracker(graph_.functions, [&](const decode::Context& context) -> StackListener& {
        return counters.try_emplace(thread_key_of(context), *this, thread_label(trace, context)).first->second;
    });
    walk_selected(trace, walk, {.binary = binary}, tracker);
    tracker.finish();
    for (auto& [key, counter] : counters) counter.settle();
}

CallGraph CallGraphBuilder::finish() {
    arcs_.for_each([this](WordKey ends, const CallGraph::Arc& arc) {
        graph_.nodes[caller_in(ends)].callees.push_back(arc);
        graph_.nodes[arc.function].callers.push_back({caller_in(ends), arc.calls, arc.inclusive});
    });
    for (CallGraph::Node& node : graph_.nodes) {
        sort_arcs(node.callers);
        sort_arcs(node.callees);
    }
    return std::move(graph_);
}

}  // namespace cstrace::analysis
