#pragma once

#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>

#include "cstrace/trace.h"

namespace cstrace::python {

// Lets a caller pull the runs that Trace::walk() pushes. The walk has a thread of its own, but uses the trace only
// between fill() and the wait() that gives a count, so the caller may use it at all other times.
class RunReader final : private PathListener {
public:
    // `trace` must outlive this.
    explicit RunReader(Trace& trace) : trace_(trace) {}
    ~RunReader() override;

    // Starts to fill `space`, which must not be empty.
    void fill(std::span<Run> space);
    // How many runs it holds, once it is full or the path has ended. Throws what the walk threw.
    std::optional<size_t> wait(std::chrono::milliseconds longest);

private:
    void on_runs(std::span<const Run> runs) override;
    bool wants_more() const override;
    void walk();

    Trace& trace_;
    mutable std::mutex mutex_;
    std::condition_variable changed_;
    std::span<Run> space_;
    size_t filled_ = 0;
    bool filling_ = false;
    bool stopping_ = false;
    bool ended_ = false;
    std::exception_ptr failure_;
    std::thread walker_;
};

}  // namespace cstrace::python
