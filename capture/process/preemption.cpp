#include "capture/process/preemption.h"

#include <chrono>
#include <csignal>

#include "capture/process/scheduling.h"

namespace cstrace::capture {
namespace {

constexpr std::chrono::milliseconds longest_hold(100);

// Passes time with no branch, and so with no trace.
void idle_without_branching() {
#ifdef __aarch64__
    asm volatile(".rept 128\n yield\n .endr");
#endif
}

}  // namespace

Preemption::Preemption(const topology::CpuSet& cpus) {
    ::sem_init(&arrival_, 0, 0);
    sigset_t all;  // signals are for the recorder's own thread, which puts some off
    sigset_t old_mask;
    sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &old_mask);
    for (const int cpu : cpus) {
        Spinner& spinner = spinners_.emplace_back();
        ::sem_init(&spinner.wake, 0, 0);
        spinner.thread = std::thread(&Preemption::occupy, this, cpu, std::ref(spinner));
        ::sem_wait(&arrival_);
    }
    ::pthread_sigmask(SIG_SETMASK, &old_mask, nullptr);
}

Preemption::~Preemption() {
    ending_ = true;
    ++round_;
    for (Spinner& spinner : spinners_) ::sem_post(&spinner.wake);
    for (Spinner& spinner : spinners_) spinner.thread.join();
}

void Preemption::occupy(int cpu, Spinner& spinner) {
    using Clock = std::chrono::steady_clock;
    const sched_param priority{recorder_priority - 1};
    const bool placed = set_affinity(0, {cpu}) && ::sched_setscheduler(0, SCHED_FIFO, &priority) == 0;
    ::sem_post(&arrival_);
    while (TEMP_FAILURE_RETRY(::sem_wait(&spinner.wake)) == 0 && !ending_) {
        const uint64_t round = round_;
        spinner.arrived_in = round;
        ::sem_post(&arrival_);
        const Clock::time_point limit = Clock::now() + longest_hold;
        for (unsigned turn = 1; placed && round % 2 == 1 && round_ == round; ++turn) {
            idle_without_branching();
            if (turn % 256 == 0 && Clock::now() > limit) break;
        }
    }
}

void Preemption::hold() {
    using namespace std::chrono_literals;
    while (::sem_trywait(&arrival_) == 0) continue;
    const uint64_t round = ++round_;
    for (Spinner& spinner : spinners_) ::sem_post(&spinner.wake);
    const std::chrono::nanoseconds limit = (std::chrono::steady_clock::now() + longest_hold).time_since_epoch();
    const timespec deadline{limit / 1s, (limit % 1s).count()};
    for (const Spinner& spinner : spinners_) {
        while (spinner.arrived_in != round) {
            if (::sem_clockwait(&arrival_, CLOCK_MONOTONIC, &deadline) != 0 && errno != EINTR) return;
        }
    }
}

}  // namespace cstrace::capture
