#pragma once

#include <functional>
#include <map>
#include <vector>

#include "decode/events.h"

namespace cstrace::decode {

// The last stage of an ordered walk. It counts each thread's instructions, and passes on only contexts that differ.
class Numbering final : public PathListener {
public:
    // Asked at a thread's first event since a restart.
    using ExecutedBefore = std::function<uint64_t(ThreadKey)>;

    explicit Numbering(ExecutedBefore executed_before) : executed_before_(std::move(executed_before)) {}

    void send_to(PathListener& listener) { listener_ = &listener; }
    // Forgets all, for a walk that goes on somewhere else.
    void restart();
    // The threads that have had events since the last call.
    std::vector<ThreadProgress> take_progress();
    // Told of the context that starts each turn, whether it differs or not.
    std::function<void(const Context&)> on_each_context;

    void on_context(const Context& context) override;
    void on_run(const Block& block, bool taken) override {
        current_->executed += block.instructions;
        listener_->on_run(block, taken);
    }
    void on_groups(const GroupedRuns& groups) override {
        current_->executed += groups.instructions;
        listener_->on_groups(groups);
    }
    void on_target(const Block& from, const Location& to) override { listener_->on_target(from, to); }
    void on_exception(const Exception& exception) override { listener_->on_exception(exception); }
    void on_trace_on() override { listener_->on_trace_on(); }
    void on_timestamp(uint64_t ticks) override { listener_->on_timestamp(ticks); }
    void on_cycles(uint32_t elapsed, const Block* last_run) override { listener_->on_cycles(elapsed, last_run); }
    void on_gap(const Gap& gap) override { listener_->on_gap(gap); }

private:
    struct Count {
        uint64_t executed = 0;
        bool has_events = false;
    };

    ExecutedBefore executed_before_;
    PathListener* listener_ = nullptr;
    std::map<ThreadKey, Count> counts_;
    std::vector<ThreadKey> with_events_;
    Count* current_ = nullptr;
    Context announced_;
};

}  // namespace cstrace::decode
