// Hands the parts of a reduced recording to the thread that counts them.
//
// Two files in memory take turns: one is written while the other is counted. The writer may be a forked process.
#pragma once

#include <array>
#include <exception>
#include <thread>
#include <vector>

#include "base/descriptor.h"
#include "capture/request.h"
#include "topology/cpu_list.h"

namespace cstrace::capture {

class PartQueue {
public:
    explicit PartQueue(const Reduction& reduction);
    PartQueue(const PartQueue&) = delete;
    PartQueue& operator=(const PartQueue&) = delete;
    ~PartQueue();

    // For the writer, which needs descriptors() open.
    std::vector<int> descriptors() const { return {files_[0].get(), files_[1].get(), writer_end_.get()}; }
    int open_part() const { return files_[open_].get(); }
    // Whether the last part has been counted.
    bool is_idle() { return !take_answer(false); }
    void wait_until_idle() { take_answer(true); }
    // These two leave open_part() empty. The first waits until idle.
    void submit();
    void drop();

    // For the process that made the queue.
    void count_on(const topology::CpuSet& cpus);
    // Waits for the last part, and throws whatever the counting has thrown.
    void finish();

private:
    bool take_answer(bool wait);
    void count_parts(const Reduction& reduction);

    std::array<Descriptor, 2> files_;
    Descriptor writer_end_;
    Descriptor counter_end_;
    uint8_t open_ = 0;
    bool is_counting_ = false;
    pid_t counter_id_ = 0;
    std::exception_ptr failure_;
    std::thread counter_;
};

}  // namespace cstrace::capture
