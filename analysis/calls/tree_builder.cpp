#include "analysis/calls/tree_builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "analysis/calls/group_tracker.h"
#include "analysis/names.h"

namespace cstrace::analysis {
namespace {

// Which frames get nodes.
struct TreeShape {
    FunctionChoice roots;
    uint32_t levels = 0;           // from a root down
    uint32_t levels_outside = 0;   // from the outermost frame down, outside any root
    bool found_root_late = false;  // as a caller of what had been taken to be outside
};

// Builds a separate tree from each fresh start of the stack to the next, because a later return can reveal a caller of
// everything in that tree. A frame gets its node only once something is shown in it.
class TreeBuilder final : public StackListener {
public:
    TreeBuilder(TreeShape& shape, ThreadCalls calls) : shape_(shape), calls_(std::move(calls)) {
        frames_.push_back({.levels_left = shape.levels_outside, .in_root = shape.roots.empty()});
    }

    void on_enter(uint32_t function, Entry entry, uint64_t clock) override {
        charge(clock);
        if (frames_.size() == 1) [[unlikely]] {
            if (entry == Entry::caller) return add_outermost(function);
            settle();
        }
        Frame& frame = frames_.emplace_back();  // filled in place, since a copy would wait for each small store
        frame.function = function;
        frame.entry = entry;
        if (!shown_) return;
        if (placed_ + 1 == frames_.size()) [[likely]] {
            place(frame, *(&frame - 1));
        } else {
            place_frames();
        }
        recent_[frame.node].calls += entry != Entry::underway ? 1 : 0;
    }
    void on_leave(uint64_t clock) override {
        charge(clock);
        frames_.pop_back();
        placed_ = std::min(placed_, frames_.size());
    }
    void on_shown(bool shown, uint64_t clock) override {
        charge(clock);
        shown_ = shown;
    }

    // Before the innermost frame is left.
    void add_times(const Spent& spent, uint64_t clock) {
        charge(clock);
        if (placed_ == frames_.size() && frames_.back().has_own_node)
            recent_.add_times(frames_.back().node, {spent, 1, spent.running});
    }

    ThreadCalls finish() {
        settle();
        return std::move(calls_);
    }

private:
    struct Frame {
        uint32_t function = 0;
        uint32_t node = 0;
        uint32_t levels_left = 0;
        Entry entry = Entry::call;
        bool in_root = false;
        bool has_own_node = true;  // and does not share one with all that lies too deep
    };

    void charge(uint64_t clock) {
        const uint64_t instructions = clock - std::exchange(charged_, clock);
        if (placed_ != frames_.size()) [[unlikely]] {
            if (!shown_ || instructions == 0) return;
            place_frames();
        }
        if (shown_) recent_[frames_.back().node].self += instructions;
    }

    [[gnu::noinline]] void place_frames() {
        while (placed_ < frames_.size()) place(frames_[placed_], frames_[placed_ - 1]);
    }

    [[gnu::always_inline]] void place(Frame& frame, const Frame& caller) {
        ++placed_;
        set_levels(frame, caller);
        if (frame.has_own_node) [[likely]] {
            frame.node = recent_.child(caller.node, frame.function, frame.entry);
        } else {
            frame.node =
                caller.has_own_node ? recent_.child(caller.node, FunctionTable::too_deep, Entry::call) : caller.node;
        }
    }

    void set_levels(Frame& frame, const Frame& caller) {
        frame.in_root = caller.in_root || shape_.roots.has(frame.function);
        const uint32_t levels = frame.in_root == caller.in_root ? caller.levels_left : shape_.levels;
        frame.has_own_node = levels > 0;
        frame.levels_left = std::max(levels, 1U) - 1;
    }

    [[gnu::noinline]] void add_outermost(uint32_t function) {
        Frame frame{.function = function, .node = recent_.add_outermost(function)};
        set_levels(frame, frames_.front());
        frame.has_own_node = true;
        shape_.found_root_late |= frame.in_root != frames_.front().in_root;
        frames_.front().node = recent_.root();
        frames_.push_back(frame);
        placed_ = frames_.size();
    }

    [[gnu::noinline]] void settle() {
        if (recent_.size() == 1) return;
        if (calls_.tree.size() == 1) {
            calls_.tree = std::move(recent_);
        } else {
            calls_.tree.add(recent_);
        }
        recent_ = {};
        frames_.front().node = recent_.root();
    }

    TreeShape& shape_;
    ThreadCalls calls_;
    CallTree recent_;
    std::vector<Frame> frames_;  // the first stands for no function
    size_t placed_ = 1;          // how many of them have a node
    uint64_t charged_ = 0;
    bool shown_ = true;
};

class TimedTreeBuilder final : public TimedStackListener {
public:
    TimedTreeBuilder(Timing& timing, TreeShape& shape, ThreadCalls calls)
        : timer(timing, *this), builder(shape, std::move(calls)) {}

    void on_start(uint64_t /*time*/) override { has_time_ = true; }
    void on_enter(uint32_t function, Entry entry, const Spent& now) override {
        if (entered_.empty() && entry != Entry::caller) fresh_start_ = shown_part(now);
        entered_.push_back(entered_.empty() ? fresh_start_ : shown_part(now));
        builder.on_enter(function, entry, now.instructions);
    }
    void on_leave(const Spent& now) override {
        if (has_time_) builder.add_times(shown_part(now) - entered_.back(), now.instructions);
        entered_.pop_back();
        builder.on_leave(now.instructions);
    }
    void on_shown(bool shown, const Spent& now) override {
        shown_so_far_ = shown_part(now);
        hidden_ = now - shown_so_far_;
        shown_ = shown;
        builder.on_shown(shown, now.instructions);
    }

    StackTimer timer;
    TreeBuilder builder;

private:
    Spent shown_part(const Spent& now) const { return shown_ ? now - hidden_ : shown_so_far_; }

    std::vector<Spent> entered_;  // by frame
    Spent fresh_start_;
    Spent shown_so_far_, hidden_;  // when `shown_` last changed
    bool shown_ = true;
    bool has_time_ = false;
};

ThreadCalls calls_of(const tracefile::Trace& trace, const decode::Context& context) {
    return {thread_label(trace, context), context.thread->comm};
}

TimedCalls build_in_shape(const tracefile::Trace& trace, const Walk& walk, const Selection& selection, TreeShape& shape,
                          FunctionTable& functions) {
    Timing timing(trace);
    PerThread<TimedTreeBuilder> threads;
    GroupTracker tracker(functions, [&](const decode::Context& context) -> StackListener& {
        return threads.try_emplace(thread_key_of(context), timing, shape, calls_of(trace, context)).first->second.timer;
    });
    walk_selected(trace, walk, selection, tracker);
    tracker.finish();
    TimedCalls calls;
    for (auto& [key, thread] : threads) {
        thread.timer.finish();
        calls.threads.push_back(thread.builder.finish());
    }
    calls.resolution = timing.resolution();
    return calls;
}

constexpr uint32_t all_levels = max_call_depth * 2;

}  // namespace

TimedCalls build_timed_trees(const tracefile::Trace& trace, const Walk& walk, Selection selection, size_t depth,
                             FunctionTable& functions) {
    const std::vector<std::string> roots = std::exchange(selection.functions, {});
    const auto levels = static_cast<uint32_t>(std::min<size_t>(depth, all_levels));
    TreeShape shape{{functions, roots}, levels, roots.empty() ? levels : 0};
    TimedCalls calls = build_in_shape(trace, walk, selection, shape, functions);
    if (roots.empty()) return calls;
    if (shape.found_root_late) {
        shape.levels_outside = levels;
        calls = build_in_shape(trace, walk, selection, shape, functions);
    }
    const std::vector<bool> chosen = functions.find(roots);
    for (ThreadCalls& thread : calls.threads) thread.tree = thread.tree.rooted_at(chosen);
    return calls;
}

std::vector<ThreadCalls> build_call_trees(const tracefile::Trace& trace, const Walk& walk, const BinaryFilter& binary,
                                          FunctionTable& functions) {
    TreeShape shape{{functions, {}}, all_levels, all_levels};
    PerThread<TreeBuilder> builders;
    GroupTracker tracker(functions, [&](const decode::Context& context) -> StackListener& {
        return builders.try_emplace(thread_key_of(context), shape, calls_of(trace, context)).first->second;
    });
    walk_selected(trace, walk, {.binary = binary}, tracker);
    tracker.finish();
    std::vector<ThreadCalls> trees;
    for (auto& [key, builder] : builders) trees.push_back(builder.finish());
    return trees;
}

std::string depth_warning(const std::string& thread) {
    return fmt::format("{} went more than {} calls deep; what ran below that is counted together, not by function",
                       thread, max_call_depth);
}

std::string depth_warning(const std::vector<ThreadCalls>& threads) {
    for (const ThreadCalls& thread : threads) {
        for (uint32_t id = 0; id < thread.tree.size(); ++id) {
            if (id != thread.tree.root() && thread.tree[id].function == FunctionTable::too_deep)
                return depth_warning(thread.name);
        }
    }
    return "";
}

}  // namespace cstrace::analysis
