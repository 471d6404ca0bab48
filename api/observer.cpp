#include "api/observer.h"

#include <algorithm>

namespace cstrace::api {

void Observer::begin() {
    caller_ = std::this_thread::get_id();
    cancelled_ = false;
    done_ = total_ = 0;
}

void Observer::report(uint64_t done, uint64_t total) {
    if (std::this_thread::get_id() == caller_) {
        if (total != 0) total_ = total;
        done_ = total != 0 ? done : total_;
    }
    poll();
}

void Observer::poll() {
    if (cancelled_) throw Cancelled();
    if (!on_progress_ || std::this_thread::get_id() != caller_) return;
    try {
        if (!on_progress_(done_, total_)) throw Cancelled();
    } catch (...) {
        cancelled_ = true;
        throw;
    }
}

void Observer::add_note(const std::string& note) {
    const std::lock_guard lock(mutex_);
    if (std::ranges::find(notes_, note) == notes_.end()) notes_.push_back(note);
}

std::vector<std::string> Observer::notes() const {
    const std::lock_guard lock(mutex_);
    return notes_;
}

}  // namespace cstrace::api
