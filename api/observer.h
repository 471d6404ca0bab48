#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "cstrace/trace.h"

namespace cstrace::api {

// Hears of progress and notes from all of a decode's jobs, and keeps the user's callback on the user's thread.
class Observer {
public:
    explicit Observer(decltype(Options::on_progress) on_progress) : on_progress_(std::move(on_progress)) {}

    // At the start of each call that may take long.
    void begin();
    // These two throw once the user has cancelled, on every job. A pass ends with a total of 0.
    void report(uint64_t done, uint64_t total);
    void poll();

    void add_note(const std::string& note);
    std::vector<std::string> notes() const;

private:
    decltype(Options::on_progress) on_progress_;
    std::atomic<std::thread::id> caller_ = std::this_thread::get_id();
    std::atomic<bool> cancelled_ = false;
    uint64_t done_ = 0;
    uint64_t total_ = 0;
    mutable std::mutex mutex_;
    std::vector<std::string> notes_;
};

}  // namespace cstrace::api
