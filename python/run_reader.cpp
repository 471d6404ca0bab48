#include "run_reader.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace cstrace::python {

RunReader::~RunReader() {
    {
        const std::lock_guard lock(mutex_);
        stopping_ = true;
    }
    changed_.notify_all();
    if (walker_.joinable()) walker_.join();
}

void RunReader::fill(std::span<Run> space) {
    const std::lock_guard lock(mutex_);
    space_ = space;
    filled_ = 0;
    filling_ = !ended_;
    if (!walker_.joinable()) walker_ = std::thread([this] { walk(); });
    changed_.notify_all();
}

std::optional<size_t> RunReader::wait(std::chrono::milliseconds longest) {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, longest, [this] { return !filling_; })) return std::nullopt;
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    return filled_;
}

void RunReader::on_runs(std::span<const Run> runs) {
    std::unique_lock lock(mutex_);
    while (!runs.empty() && !stopping_) {
        const size_t count = std::min(runs.size(), space_.size() - filled_);
        std::memcpy(&space_[filled_], runs.data(), count * sizeof(Run));
        runs = runs.subspan(count);
        filled_ += count;
        if (filled_ < space_.size()) return;
        filling_ = false;
        changed_.notify_all();
        changed_.wait(lock, [this] { return filling_ || stopping_; });
    }
}

bool RunReader::wants_more() const {
    const std::lock_guard lock(mutex_);
    return !stopping_;
}

void RunReader::walk() {
    std::exception_ptr failure;
    try {
        trace_.walk(*this);
    } catch (...) {
        failure = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    failure_ = failure;
    ended_ = true;
    filling_ = false;
    changed_.notify_all();
}

}  // namespace cstrace::python
