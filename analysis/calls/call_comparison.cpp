#include "analysis/calls/call_comparison.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "analysis/calls/stack_tracker.h"

namespace cstrace::analysis {

// A branch that ran, with the instructions since the one before.
struct CallStep {
    WordKey key;
    const decode::Block* block = nullptr;
    bool taken = false;
    bool in_handler = false;  // the innermost frame is a signal's or an exception's
    decode::Location start;
    uint64_t instructions = 0;
};

namespace {

uint64_t mix_into(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

// Adds up what each function spends within one call.
class ShareCounter final : public TimedStackListener {
public:
    explicit ShareCounter(const CallSpan& call) : call_(call) {}

    void on_enter(uint32_t function, Entry /*entry*/, const Spent& now) override {
        charge(now);
        stack_.push_back(function);
    }
    void on_leave(const Spent& now) override {
        charge(now);
        stack_.pop_back();
    }
    bool is_done() const { return charged_.instructions >= call_.end; }

    std::map<uint32_t, Spent> shares;

private:
    void charge(const Spent& now) {
        const Spent before = std::exchange(charged_, now);
        if (stack_.empty() || before.instructions < call_.start || now.instructions > call_.end) return;
        shares[stack_.back()] = shares[stack_.back()] + (now - before);
    }

    CallSpan call_;
    std::vector<uint32_t> stack_;
    Spent charged_;
};

// Reads the steps of one call, and stops the walk after it.
class CallReader final : public StackTracker {
public:
    using OnStep = std::function<void(const CallStep&)>;

    CallReader(const tracefile::Trace& trace, FunctionTable& functions, const CallSpan& call, OnStep on_step)
        : StackTracker(functions,
                       [this](const decode::Context& context) -> StackListener& { return timer_of(context); }),
          call_(call),
          on_step_(std::move(on_step)),
          timing_(trace),
          counter_(call) {}

    std::map<uint32_t, Spent> read(const Walk& walk) {
        walk(*this);
        finish();
        timers_.at(call_.thread).finish();
        return std::move(counter_.shares);
    }

    void on_context(const decode::Context& context) override {
        StackTracker::on_context(context);
        in_thread_ = thread_key_of(context) == call_.thread;
    }
    void on_run(const decode::Block& block, bool taken) override {
        StackTracker::on_run(block, taken);
        if (in_thread_ && current().clock() > call_.start && current().clock() <= call_.end) add_run(block, taken);
    }
    void on_runs(std::span<const decode::Run> runs) override {
        for (const decode::Run& run : runs) on_run(*run.block, run.taken);
    }
    bool wants_more() const override { return !counter_.is_done(); }

private:
    struct Site {
        const decode::Block* call = nullptr;
        uint32_t function = 0;
        uint64_t hash = 0;  // of this and the sites below it
    };

    // Every thread has a timer, since all of them set the pace.
    StackTimer& timer_of(const decode::Context& context) {
        const ThreadKey key = thread_key_of(context);
        return timers_.try_emplace(key, timing_, key == call_.thread ? counter_ : ignored_).first->second;
    }

    // Exceptions cut blocks anywhere, so only branches make steps.
    void add_run(const decode::Block& block, bool taken) {
        const std::vector<CallStack::Frame>& frames = current().frames();
        if (!base_) base_ = frames.size();
        if (step_.instructions == 0 || block.start.runtime_address() != next_address_) step_.start = block.start;
        next_address_ = block.end() + block.start.bias;
        step_.instructions += block.instructions;
        if (!block.last.is_branch()) return;
        const CallStack::Frame& top = frames.back();
        step_.key = {mix_into(mix_into(hash_of_sites(frames), top.region), block.last_address()) | 1};
        step_.block = &block;
        step_.taken = taken;
        step_.in_handler = top.entry == Entry::signal || top.entry == Entry::exception;
        on_step_(std::exchange(step_, {}));
    }

    // One step changes only the top of the stack.
    uint64_t hash_of_sites(const std::vector<CallStack::Frame>& frames) {
        const size_t base = std::min(*base_, frames.size());
        const std::span above(frames.begin() + static_cast<ptrdiff_t>(base), frames.end());
        const auto is_stale = [&](size_t i) {
            return i >= above.size() || above[i].call != sites_[i].call || above[i].function != sites_[i].function;
        };
        while (!sites_.empty() && is_stale(sites_.size() - 1)) sites_.pop_back();
        while (sites_.size() < above.size()) {
            const CallStack::Frame& frame = above[sites_.size()];
            const uint64_t below = mix_into(sites_.empty() ? 0 : sites_.back().hash, frame.function);
            sites_.push_back(
                {frame.call, frame.function, mix_into(below, frame.call != nullptr ? frame.call->last_address() : 0)});
        }
        return sites_.empty() ? 0 : sites_.back().hash;
    }

    CallSpan call_;
    OnStep on_step_;
    Timing timing_;
    ShareCounter counter_;
    TimedStackListener ignored_;
    PerThread<StackTimer> timers_;
    bool in_thread_ = false;
    std::optional<size_t> base_;  // the depth of the call's own frame
    std::vector<Site> sites_;     // of the frames above that
    CallStep step_;
    uint64_t next_address_ = 0;
};

void count_step(const CallStep& step, BranchRuns& branch) {
    ++branch.runs;
    branch.taken += step.taken ? 1 : 0;
}

bool is_decision(const disasm::Branch& branch) {
    return branch.conditional || (branch.indirect && branch.flow != disasm::Flow::function_return);
}

}  // namespace

// Takes the slow call's steps.
class CallComparer::Matcher {
public:
    explicit Matcher(FlatMap<WordKey, SharedBranch>& branches) : branches_(branches) {}

    void add(const CallStep& step) {
        auto& [key, branch] = branches_.find(step.key);
        if (key.value == 0) return add_other_code(step);
        other_code_ = nullptr;
        count_step(step, branch.slow);
        if (branch.slow.runs > branch.typical.runs) {
            add_repeat(step, branch);
        } else {
            end_repeats();
        }
        if (is_decision(step.block->last)) decision_ = step;
    }

    std::vector<Detour> finish() {
        end_repeats();
        std::vector<Detour> list;
        for (auto& [cause, detour] : detours_) {
            const SharedBranch& branch = branches_.find({cause.first}).value;
            detour.slow = branch.slow;
            detour.typical = branch.typical;
            if (detour.place.binary != nullptr) list.push_back(detour);
        }
        std::ranges::stable_sort(list, std::greater<>(), &Detour::instructions);
        return list;
    }

private:
    Detour& detour_at(const CallStep& branch, Detour::Kind kind, const decode::Location& leads_to) {
        Detour detour{.kind = kind, .leads_to = leads_to};
        if (const decode::Block* block = branch.block) {
            detour.place = {block->start.binary, block->last_address(), block->start.bias};
            detour.is_indirect = block->last.indirect;
        }
        return detours_.try_emplace({branch.key.value, kind}, detour).first->second;
    }

    void add_other_code(const CallStep& step) {
        if (other_code_ == nullptr && step.in_handler) {
            const Detour handler{.kind = Detour::Kind::handler, .place = step.start};
            other_code_ = &detours_.try_emplace({step.start.address, handler.kind}, handler).first->second;
        }
        if (other_code_ == nullptr) other_code_ = &detour_at(decision_, Detour::Kind::other_code, step.start);
        other_code_->instructions += step.instructions;
    }

    // Which branch of a loop's body first runs out of matches is chance. The one that leaves the loop is not: it goes
    // a way that is still unmatched.
    void add_repeat(const CallStep& step, const SharedBranch& branch) {
        if (repeated_ == 0) {
            before_repeats_ = decision_;
            first_repeat_ = step.start;
        }
        repeated_ += step.instructions;
        const auto this_way = [&](const BranchRuns& runs) { return step.taken ? runs.taken : runs.runs - runs.taken; };
        const bool leaves = step.block->last.conditional && this_way(branch.slow) <= this_way(branch.typical);
        if (is_decision(step.block->last)) loop_exit_ = leaves ? step : CallStep();
    }

    void end_repeats() {
        if (repeated_ == 0) return;
        Detour& detour = loop_exit_.block != nullptr
                             ? detour_at(loop_exit_, Detour::Kind::more_trips, first_repeat_)
                             : detour_at(before_repeats_, Detour::Kind::more_often, first_repeat_);
        detour.instructions += std::exchange(repeated_, 0);
        loop_exit_ = {};
    }

    FlatMap<WordKey, SharedBranch>& branches_;
    std::map<std::pair<uint64_t, Detour::Kind>, Detour> detours_;  // by the key of the branch
    CallStep decision_;                                            // the last that both calls have
    Detour* other_code_ = nullptr;                                 // while the slow call is in that
    uint64_t repeated_ = 0;  // instructions since it last ran code that was still unmatched
    CallStep before_repeats_, loop_exit_;
    decode::Location first_repeat_;
};

void CallComparer::read_typical(const tracefile::Trace& trace, const Walk& walk, const CallSpan& call) {
    const auto on_step = [this](const CallStep& step) { count_step(step, branches_[step.key].typical); };
    typical_shares_ = CallReader(trace, functions_, call, on_step).read(walk);
}

CallComparison CallComparer::compare(const tracefile::Trace& trace, const Walk& walk, const CallSpan& call) {
    Matcher matcher(branches_);
    const auto shares = CallReader(trace, functions_, call, std::bind_front(&Matcher::add, &matcher)).read(walk);
    CallComparison comparison{matcher.finish()};
    const bool has_time = std::ranges::any_of(shares, [](const auto& share) { return share.second.running != 0; });
    const auto excess = [has_time](const FunctionShare& share) {
        const auto measure = has_time ? &Spent::running : &Spent::instructions;
        return share.slow.*measure - std::min(share.slow.*measure, share.typical.*measure);
    };
    for (const auto& [function, spent] : shares) {
        const FunctionShare share{function, spent, typical_shares_[function]};
        if (excess(share) != 0) comparison.functions.push_back(share);
    }
    std::ranges::stable_sort(comparison.functions, std::greater<>(), excess);
    return comparison;
}

}  // namespace cstrace::analysis
