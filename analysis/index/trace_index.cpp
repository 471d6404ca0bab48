#include "analysis/index/trace_index.h"

#include <algorithm>
#include <functional>

#include "base/error.h"

namespace cstrace::analysis {
namespace {

// With about a thousand stretches at most, this bounds the index however many threads there are, or however deep
// their stacks. A thread that needs more than its share gets a checkpoint less often.
constexpr size_t checkpoint_bytes_per_stretch = 32 << 10;

}  // namespace

// Sends each thread's events to a listener of its own.
class TraceIndex::Router final : public decode::PathListener {
public:
    struct Destination {
        decode::PathListener* listener = nullptr;  // null if the thread is of no interest
        uint64_t* shared_gaps = nullptr;           // how many it has heard of
    };

    Router(std::function<Destination(const decode::Context&)> find, const decode::PathListener& whole)
        : find_(std::move(find)), whole_(whole) {}

    void on_context(const decode::Context& context) override {
        const Destination destination = find_(context);
        to_ = destination.listener != nullptr ? destination.listener : &nobody_;
        heard_of_ = destination.shared_gaps;
        to_->on_context(context);
        tell_of_shared_gaps();
    }
    void on_run(const decode::Block& block, bool taken) override { to_->on_run(block, taken); }
    void on_groups(const decode::GroupedRuns& groups) override {
        if (to_ != &nobody_) to_->on_groups(groups);
    }
    void on_target(const decode::Block& from, const decode::Location& to) override { to_->on_target(from, to); }
    void on_exception(const decode::Exception& exception) override { to_->on_exception(exception); }
    void on_trace_on() override { to_->on_trace_on(); }
    void on_timestamp(uint64_t ticks) override { to_->on_timestamp(ticks); }
    void on_gap(const decode::Gap& gap) override {
        if (concerns_one_thread(gap)) return to_->on_gap(gap);
        shared_gaps = {shared_gaps.count + 1, &gap};
        tell_of_shared_gaps();
    }
    bool wants_more() const override { return whole_.wants_more(); }

    SharedGaps shared_gaps;

private:
    void tell_of_shared_gaps() {
        if (heard_of_ != nullptr && std::exchange(*heard_of_, shared_gaps.count) != shared_gaps.count) {
            to_->on_gap(*shared_gaps.last);
        }
    }

    std::function<Destination(const decode::Context&)> find_;
    const decode::PathListener& whole_;  // says when to stop
    decode::PathListener nobody_;
    decode::PathListener* to_ = &nobody_;
    uint64_t* heard_of_ = nullptr;
};

InstructionRange IndexedThread::numbers_around(uint64_t ticks) const {
    InstructionRange range{1, instructions()};
    for (const Checkpoint& checkpoint : checkpoints_) {
        const uint64_t next = std::min(checkpoint.state.executed() + 1, instructions());
        if (checkpoint.state.time() >= ticks) return {range.first, next};
        range.first = next;
    }
    return range;
}

TraceIndex::TraceIndex(TraceInput& input) : input_(input), reader_(input.decoder().read_path()) {
    uint64_t turns = 0;
    const auto find = [&](const decode::Context& context) {
        const ThreadKey key = thread_key_of(context);
        IndexedThread& thread = threads_.try_emplace(key, outline_, key).first->second;
        thread.last_turn_ = ++turns;
        has_privileged_code_ |= context.exception_level != 0;
        return Router::Destination{&thread.state_, &thread.shared_gaps_};
    };
    const decode::PathListener to_the_end;
    Router router(find, to_the_end);
    for (shared_gaps_.emplace_back(); reader_->read(router); shared_gaps_.push_back(router.shared_gaps)) {
        add_checkpoints(reader_->stretch());
    }
    input.end_walk(input.decoder().outcome_of(*reader_));
    for (const auto& [key, thread] : threads_) {
        if (thread.instructions() != 0) threads_that_ran_.push_back(&thread);
    }
}

void TraceIndex::add_checkpoints(size_t stretch) {
    const std::vector<decode::ThreadProgress>& active = reader_->index()[stretch - 1].threads;
    for (const decode::ThreadProgress& progress : active) {
        IndexedThread& thread = threads_.at(progress.thread);
        thread.allowance_ += checkpoint_bytes_per_stretch / active.size();
        if (thread.allowance_ < thread.state_.size_in_bytes()) continue;
        thread.allowance_ -= thread.state_.size_in_bytes();
        thread.checkpoints_.push_back({thread.state_, stretch, thread.shared_gaps_});
    }
}

std::unique_ptr<Excerpt> TraceIndex::excerpt(const IndexedThread& thread, uint64_t number) {
    const auto is_before = [number](const auto& checkpoint) { return checkpoint.state.executed() < number; };
    const IndexedThread::Checkpoint& start = *(std::ranges::partition_point(thread.checkpoints_, is_before) - 1);
    auto excerpt = std::make_unique<Excerpt>(start.state, number);
    uint64_t heard_of = start.shared_gaps;
    const auto find = [&](const decode::Context& context) {
        return thread_key_of(context) == thread.key_ ? Router::Destination{excerpt.get(), &heard_of}
                                                     : Router::Destination{};
    };
    const decode::PathIndex& stretches = reader_->index();
    const size_t last = stretches.stretch_of(thread.key_, number);
    for (size_t stretch = start.stretch; stretch <= last && stretch < stretches.size(); ++stretch) {
        const std::vector<decode::ThreadProgress>& active = stretches[stretch].threads;
        if (std::ranges::find(active, thread.key_, &decode::ThreadProgress::thread) == active.end()) continue;
        Router router(find, *excerpt);
        router.shared_gaps = shared_gaps_[stretch];
        reader_->seek(stretch);
        reader_->read(router);
    }
    excerpt->finish();
    if (excerpt->find(number) == nullptr) {
        fail("{} no longer decodes as it did at first; was it changed while it was open?", input_.trace().path);
    }
    return excerpt;
}

}  // namespace cstrace::analysis
