#include "api/run_batcher.h"

#include <utility>

namespace cstrace::api {

constexpr size_t runs_in_a_batch = 512;  // which fits the first-level cache

RunBatcher::RunBatcher(const tracefile::Trace& trace, const decode::Profile& profile, cstrace::PathListener& listener)
    : trace_(trace), listener_(listener), binaries_(profile), times_(trace.sources.size()), batch_(runs_in_a_batch) {}

void RunBatcher::on_context(const decode::Context& context) {
    const bool follows_early_gap = std::exchange(before_any_thread_.next.after_gap, false);
    source_ = context.source;
    thread_ = &threads_[analysis::thread_key_of(context)];
    thread_->next.tid = context.thread->tid;
    thread_->next.cpu = trace_.sources[source_].cpu.value_or(-1);
    thread_->next.time = times_[source_];
    thread_->next.after_gap |= follows_early_gap;
}

void RunBatcher::on_run(const decode::Block& block, bool taken) {
    const decode::Run run{&block, nullptr, taken};
    on_runs({&run, 1});
}

void RunBatcher::on_runs(std::span<const decode::Run> runs) {
    Run next = thread_->next;
    next.after_gap |= std::exchange(thread_->losses_seen, losses_) != losses_;
    for (const decode::Run& each : runs) {
        const decode::Block& block = *each.block;
        batch_[held_] = {next.number,
                         next.time,
                         block.start.address,
                         block.size,
                         block.instructions,
                         binaries_.of(block.start.binary),
                         next.tid,
                         next.cpu,
                         public_flow(block.last.flow),
                         each.taken,
                         next.after_exception,
                         next.after_gap};
        next.number += block.instructions;
        next.after_exception = next.after_gap = false;
        if (++held_ == runs_in_a_batch) flush();
    }
    thread_->next = next;
}

void RunBatcher::on_exception(const decode::Exception& exception) {
    flush();
    thread_->next.after_exception = true;
    if (wants_more()) listener_.on_exception(thread_->next.tid, exception.name);
}

void RunBatcher::on_timestamp(uint64_t ticks) { thread_->next.time = times_[source_] = public_time(trace_, ticks); }

void RunBatcher::on_gap(const decode::Gap& gap) {
    flush();
    if (analysis::concerns_one_thread(gap)) {
        thread_->next.after_gap = true;
    } else {
        ++losses_;
    }
    if (wants_more()) listener_.on_gap(public_gaps({{gap, 1}}).front());
}

void RunBatcher::flush() {
    const size_t count = std::exchange(held_, 0);
    if (count != 0 && wants_more()) listener_.on_runs({batch_.data(), count});
}

}  // namespace cstrace::api
