#include "decode/driver/numbering.h"

namespace cstrace::decode {

void Numbering::restart() {
    counts_.clear();
    with_events_.clear();
    current_ = nullptr;
    announced_ = {};
}

std::vector<ThreadProgress> Numbering::take_progress() {
    std::vector<ThreadProgress> progress;
    for (const ThreadKey& thread : std::exchange(with_events_, {})) {
        Count& count = counts_[thread];
        count.has_events = false;
        progress.push_back({thread, count.executed});
    }
    return progress;
}

void Numbering::on_context(const Context& context) {
    if (on_each_context) on_each_context(context);
    const ThreadKey thread = thread_key_of(context);
    const auto [entry, is_new] = counts_.try_emplace(thread);
    current_ = &entry->second;
    if (is_new) current_->executed = executed_before_(thread);
    if (!std::exchange(current_->has_events, true)) with_events_.push_back(thread);
    if (context == announced_) return;
    announced_ = context;
    announced_.executed = current_->executed;
    listener_->on_context(announced_);
}

}  // namespace cstrace::decode
