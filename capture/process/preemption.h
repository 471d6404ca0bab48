#pragma once

#include <semaphore.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <thread>

#include "topology/cpu_list.h"

namespace cstrace::capture {

// Holds a workload still by taking its CPUs, each with a real-time thread that spins. The freezer and SIGSTOP act only
// as a thread returns to user space, so they miss a long system call or an exit, and they make the thread run the
// kernel's signal code. This acts wherever the kernel can reschedule.
//
// The caller must be within a ScopedRealTime, which outranks these threads, and must not wait for a disk meanwhile.
// Lest it hang the machine, a thread gives its CPU back after a tenth of a second.
class Preemption {
public:
    explicit Preemption(const topology::CpuSet& cpus);
    Preemption(const Preemption&) = delete;
    Preemption& operator=(const Preemption&) = delete;
    ~Preemption();

    // Returns once every CPU is taken, or when it is plain that one cannot be.
    void hold();
    void release() { ++round_; }

private:
    struct Spinner {
        sem_t wake{};
        std::atomic<uint64_t> arrived_in = 0;  // a round
        std::thread thread;
    };

    void occupy(int cpu, Spinner& spinner);

    std::atomic<uint64_t> round_ = 0;  // odd while the CPUs are held
    std::atomic<bool> ending_ = false;
    sem_t arrival_{};
    std::deque<Spinner> spinners_;
};

}  // namespace cstrace::capture
