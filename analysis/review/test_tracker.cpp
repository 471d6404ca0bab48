#include "analysis/review/test_tracker.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace cstrace::analysis {
namespace {

constexpr size_t most_tests = 100'000;

// The few changes of a stack that matter here. StackTracker reports them for a whole batch of runs at a time, so they
// are queued with their clocks, and replayed between the runs of the batch.
struct StackChange {
    enum class Kind : uint8_t {
        call,         // of a test function
        discovery,    // a test function turns out to have been on the stack since the last fresh start
        leave,        // of either
        fresh_start,  // the stack is no longer known
        loss,         // of trace, which may have held the end of one test and the start of another
    };

    Kind kind = Kind::call;
    uint64_t clock = 0;
    const TestFunction* function = nullptr;
};

class StackChangeQueue final : public StackListener {
public:
    explicit StackChangeQueue(std::function<const TestFunction*(uint32_t)> find) : find_(std::move(find)) {}

    void on_enter(uint32_t function, Entry entry, uint64_t clock) override {
        using enum StackChange::Kind;
        if (depth_++ == 0 && entry != Entry::caller) changes.push_back({fresh_start, clock});
        if (function >= known_.size() || !known_[function]) [[unlikely]] {
            known_.resize(std::max<size_t>(known_.size(), function + 1));
            known_[function] = find_(function);
        }
        if (const TestFunction* test = *known_[function]) {
            changes.push_back({entry == Entry::caller || entry == Entry::underway ? discovery : call, clock, test});
            test_depths_.push_back(depth_);
        }
    }
    void on_leave(uint64_t clock) override {
        if (!test_depths_.empty() && test_depths_.back() == depth_) {
            changes.push_back({StackChange::Kind::leave, clock});
            test_depths_.pop_back();
        }
        --depth_;
    }
    void on_gap(const decode::Gap& gap, uint64_t clock) override {
        if (!concerns_one_thread(gap) && (changes.empty() || changes.back().kind != StackChange::Kind::loss)) {
            changes.push_back({StackChange::Kind::loss, clock});
        }
    }

    std::deque<StackChange> changes;

private:
    std::function<const TestFunction*(uint32_t)> find_;
    std::vector<std::optional<const TestFunction*>> known_;  // by function
    size_t depth_ = 0;
    std::vector<size_t> test_depths_;
};

// Collects the distinct runs of each share.
class RunCollector {
public:
    // Runs on their way to a share.
    struct Batch {
        uint32_t stamp = 0;
        std::vector<RunKey> runs;
        size_t distinct = 0;  // how many there were when repeats were last dropped
    };

    Batch new_batch() { return {++stamps_made_}; }

    void add(const decode::Run& run, Batch& batch) {
        const RunKey key = 2 * run.block->id + (run.taken ? 1 : 0);
        if (key < stamps_.size() && stamps_[key] == batch.stamp) [[likely]] {
            return;
        }
        add_new(*run.block, key, batch);
    }

    void move(Batch& from, Batch& to) {
        to.runs.insert(to.runs.end(), from.runs.begin(), from.runs.end());
        limit_repeats(to);
        from = new_batch();
    }

    std::vector<RunBlock> blocks;

private:
    [[gnu::noinline]] void add_new(const decode::Block& block, RunKey key, Batch& batch) {
        if (block.id >= blocks.size()) {
            blocks.resize(2 * (size_t{block.id} + 1));
            stamps_.resize(2 * blocks.size());
        }
        // ETMv3 shows no IT blocks, so there any T32 branch may have a condition.
        const bool decides = block.last.is_branch() && (block.last.conditional || block.isa == disasm::Isa::t32);
        blocks[block.id] = {block.start.binary, block.start.address, block.end(), decides ? block.last_address() : 0};
        stamps_[key] = batch.stamp;
        batch.runs.push_back(key);
        limit_repeats(batch);
    }

    // Threads that take turns overwrite each other's stamps, and so add the same runs again.
    static void limit_repeats(Batch& batch) {
        constexpr size_t worth_sorting = 16384;
        if (batch.runs.size() < 2 * batch.distinct + worth_sorting) return;
        std::ranges::sort(batch.runs);
        batch.runs.erase(std::unique(batch.runs.begin(), batch.runs.end()), batch.runs.end());
        batch.distinct = batch.runs.size();
    }

    std::vector<uint32_t> stamps_;  // by RunKey: the batch that had the run last
    uint32_t stamps_made_ = 0;
};

// Where a thread made one system call from one address: in which shares, and how many times in a row.
using SystemCalls = std::vector<std::pair<size_t, uint64_t>>;

class TestTracker final : public StackTracker {
public:
    TestTracker(FunctionTable& functions, const FindTestFunction& find)
        : StackTracker(functions,
                       [this](const decode::Context& context) -> StackListener& { return add_thread(context).queue; }),
          functions_(functions),
          find_(find) {}

    void on_context(const decode::Context& context) override {
        StackTracker::on_context(context);
        thread_ = &threads_.at(thread_key_of(context));
        in_user_code_ = context.exception_level == 0;
    }

    void on_run(const decode::Block& block, bool taken) override {
        on_runs(std::array{decode::Run{&block, nullptr, taken}});
    }

    void on_runs(std::span<const decode::Run> runs) override {
        ThreadState& thread = *thread_;
        uint64_t clock = current().clock();
        if (!thread.first_address && in_user_code_) thread.first_address = runs.front().block->start.runtime_address();
        StackTracker::on_runs(runs);
        auto run = runs.begin();
        for (; run != runs.end() && !thread.queue.changes.empty(); clock += run++->block->instructions) {
            replay_changes(thread, clock);
            collector_.add(*run, current_batch(thread));
        }
        for (RunCollector::Batch& batch = current_batch(thread); run != runs.end(); ++run) collector_.add(*run, batch);
    }

    void on_exception(const decode::Exception& exception) override {
        StackTracker::on_exception(exception);
        if (thread_ == nullptr || exception.kind != etm::ExceptionKind::system_call || !exception.has_return) return;
        replay_changes(*thread_, current().clock());
        const size_t share = thread_->nesting != 0 ? thread_->test->share : thread_->outside;
        SystemCalls& calls = thread_->system_calls[exception.preferred_return.runtime_address()];
        if (calls.empty() || calls.back().first != share) calls.emplace_back(share, 0);
        ++calls.back().second;
    }

    PathShares result(const tracefile::Trace& trace) {
        for (auto& [key, thread] : threads_) collector_.move(thread.unplaced, batches_[thread.outside]);
        for (size_t share = 0; share < shares_.size(); ++share) shares_[share].runs = std::move(batches_[share].runs);
        link_threads(trace);
        return {std::move(collector_.blocks), std::move(shares_)};
    }

private:
    struct OpenTest {
        size_t share = 0;
        const TestFunction* outermost = nullptr;
    };
    struct ThreadState {
        StackChangeQueue queue;
        size_t outside = 0;            // the share for what it runs outside any test
        RunCollector::Batch unplaced;  // outside any test, unless a return shows that one was on the stack
        size_t nesting = 0;            // of test functions on the stack
        std::optional<OpenTest> test;  // the latest
        uint64_t test_left_at = 0;
        bool interrupted = false;  // the stack was lost while `test` was on it
        std::optional<uint64_t> first_address;
        std::map<uint64_t, SystemCalls> system_calls;  // by the address that they return to
    };

    size_t add_share(const decode::Thread* thread) {
        shares_.push_back({thread});
        batches_.push_back(collector_.new_batch());
        return shares_.size() - 1;
    }

    ThreadState& add_thread(const decode::Context& context) {
        StackChangeQueue queue([this](uint32_t function) { return find_(functions_[function]); });
        ThreadState thread{std::move(queue), add_share(context.thread), collector_.new_batch()};
        return threads_.emplace(thread_key_of(context), std::move(thread)).first->second;
    }

    RunCollector::Batch& current_batch(ThreadState& thread) {
        return thread.nesting != 0 ? batches_[thread.test->share] : thread.unplaced;
    }

    void replay_changes(ThreadState& thread, uint64_t clock) {
        for (auto& changes = thread.queue.changes; !changes.empty() && changes.front().clock <= clock;
             changes.pop_front()) {
            const StackChange& change = changes.front();
            switch (change.kind) {
            case StackChange::Kind::call:
            case StackChange::Kind::discovery: enter_test_function(thread, change); break;
            case StackChange::Kind::leave:
                if (--thread.nesting == 0) thread.test_left_at = change.clock;
                break;
            case StackChange::Kind::fresh_start:
                // A test that calls into code of which there is no copy loses its stack, and goes on afterwards.
                if (thread.test && thread.test_left_at == change.clock) thread.interrupted = true;
                if (!thread.interrupted) collector_.move(thread.unplaced, batches_[thread.outside]);
                break;
            case StackChange::Kind::loss:
                thread.interrupted = false;
                thread.test.reset();
                break;
            }
        }
    }

    void enter_test_function(ThreadState& thread, const StackChange& change) {
        if (thread.nesting++ == 0) {
            const bool discovered = change.kind == StackChange::Kind::discovery;
            if (!discovered || !thread.interrupted)
                thread.test = {add_share(shares_[thread.outside].thread), change.function};
            if (thread.test->outermost == change.function) thread.interrupted = false;
            collector_.move(thread.unplaced, batches_[discovered ? thread.test->share : thread.outside]);
        }
        PathShare& share = shares_[thread.test->share];
        if (share.function != nullptr || change.function->kind == TestFunction::Kind::runner) return;
        share.function = change.function;
        if (++tests_ > most_tests) {
            fail("the trace has more than {} tests, the last being a call of {}; choose fewer with --test-functions",
                 with_commas(most_tests), printable(change.function->name));
        }
    }

    // A thread starts where its parent's clone() returns. So of the children that start at one address, the Nth was
    // created by the Nth system call that the parent made there.
    void link_threads(const tracefile::Trace& trace) {
        std::map<int32_t, std::deque<int32_t>> parent_tids;  // by tid, which the kernel can use again
        for (const tracefile::SideBand& record : trace.side_band) {
            if (const auto* fork = std::get_if<tracefile::Fork>(&record))
                parent_tids[fork->tid].push_back(fork->parent_tid);
        }
        std::map<int32_t, const ThreadState*> by_tid;
        std::map<const SystemCalls*, std::vector<PathShare*>> children;
        for (const auto& [key, thread] : threads_) {
            PathShare& share = shares_[thread.outside];
            by_tid[share.thread->tid] = &thread;
            std::deque<int32_t>& parents = parent_tids[share.thread->tid];
            if (parents.empty()) continue;
            const auto parent = by_tid.find(parents.front());
            parents.pop_front();
            if (parent == by_tid.end() || !thread.first_address) continue;
            const auto calls = parent->second->system_calls.find(*thread.first_address);
            if (calls != parent->second->system_calls.end()) children[&calls->second].push_back(&share);
        }
        for (const auto& [calls, created] : children) link_children(*calls, created);
    }

    static void link_children(const SystemCalls& calls, const std::vector<PathShare*>& children) {
        uint64_t total = 0;
        for (const auto& [share, count] : calls) total += count;
        if (total != children.size() && calls.size() != 1) return;  // some calls failed, and nothing tells which
        auto child = children.begin();
        for (const auto& [share, count] : calls) {
            for (uint64_t i = 0; i < count && child != children.end(); ++i) (*child++)->started_from = share;
        }
    }

    const FunctionTable& functions_;
    const FindTestFunction& find_;
    RunCollector collector_;
    std::deque<PathShare> shares_;
    std::deque<RunCollector::Batch> batches_;  // one for each share
    PerThread<ThreadState> threads_;
    ThreadState* thread_ = nullptr;
    bool in_user_code_ = true;
    size_t tests_ = 0;
};

}  // namespace

PathShares share_path_among_tests(const tracefile::Trace& trace, const Walk& walk,
                                  const FindTestFunction& find_test_function) {
    FunctionTable functions;
    TestTracker tracker(functions, find_test_function);
    walk(tracker);
    return tracker.result(trace);
}

}  // namespace cstrace::analysis
