#include "capture/output/part_queue.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include <csignal>
#include <tuple>

#include "base/error.h"
#include "capture/process/scheduling.h"

namespace cstrace::capture {
namespace {

void make_empty(const Descriptor& file) {
    std::ignore = ::ftruncate(file.get(), 0);
    ::lseek(file.get(), 0, SEEK_SET);
}

// RunControl reads the others, which it can only if no thread takes them.
void block_all_signals_but_faults() {
    sigset_t signals;
    sigfillset(&signals);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) sigdelset(&signals, fault);
    ::pthread_sigmask(SIG_SETMASK, &signals, nullptr);
}

}  // namespace

PartQueue::PartQueue(const Reduction& reduction) {
    for (Descriptor& file : files_) file = Descriptor(::memfd_create("cstrace-part", MFD_CLOEXEC));
    std::array<int, 2> ends{};
    if (!files_[0] || !files_[1] || ::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
        fail_errno("cannot keep trace in memory");
    writer_end_ = Descriptor(ends[0]);
    counter_end_ = Descriptor(ends[1]);
    counter_ = std::thread([this, &reduction] { count_parts(reduction); });
    // The recorder is about to fork, and the thread must hold no lock then.
    TEMP_FAILURE_RETRY(::recv(writer_end_.get(), &counter_id_, sizeof counter_id_, 0));
}

PartQueue::~PartQueue() {
    ::shutdown(writer_end_.get(), SHUT_WR);
    if (counter_.joinable()) counter_.join();
}

// After a failure it still answers, so that no workload waits for ever.
void PartQueue::count_parts(const Reduction& reduction) {
    block_all_signals_but_faults();
    const pid_t id = ::gettid();
    ::send(counter_end_.get(), &id, sizeof id, MSG_NOSIGNAL);
    for (uint8_t index = 0; TEMP_FAILURE_RETRY(::recv(counter_end_.get(), &index, 1, 0)) == 1;) {
        try {
            if (!failure_) reduction.count(files_.at(index));
        } catch (...) {
            failure_ = std::current_exception();
        }
        make_empty(files_.at(index));
        ::send(counter_end_.get(), &index, 1, MSG_NOSIGNAL);
    }
}

// Returns whether the answer is still to come.
bool PartQueue::take_answer(bool wait) {
    if (!is_counting_) return false;
    uint8_t index = 0;
    const ssize_t size = TEMP_FAILURE_RETRY(::recv(writer_end_.get(), &index, 1, wait ? 0 : MSG_DONTWAIT));
    if (size < 0 && errno == EAGAIN) return true;
    if (size != 1) fail("the process that counts the trace was killed");
    return is_counting_ = false;
}

void PartQueue::submit() {
    wait_until_idle();
    ::send(writer_end_.get(), &open_, 1, MSG_NOSIGNAL);
    is_counting_ = true;
    open_ ^= 1;
}

void PartQueue::drop() { make_empty(files_[open_]); }

void PartQueue::count_on(const topology::CpuSet& cpus) { set_affinity(counter_id_, cpus); }

void PartQueue::finish() {
    ::shutdown(writer_end_.get(), SHUT_WR);
    counter_.join();
    if (failure_) std::rethrow_exception(failure_);
}

}  // namespace cstrace::capture
