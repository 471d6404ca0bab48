#include "capture/perf/kernel_event.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>

namespace cstrace::capture {
namespace {

std::string refusal_text(Refusal::Call call, int code, int cpu) {
    constexpr std::array calls{"open an event", "map the ring of records", "map the trace buffer",
                               "set the address filter", "control an event"};
    return fmt::format("cannot {}{}: {}", calls.at(static_cast<size_t>(call)),
                       cpu < 0 ? "" : fmt::format(" on CPU {}", cpu), std::strerror(code));
}

std::array<Bytes, 2> ring_pieces(Bytes ring, uint64_t from, uint64_t to) {
    const size_t start = from & (ring.size() - 1);
    const size_t first = std::min<uint64_t>(to - from, ring.size() - start);
    return {ring.subspan(start, first), ring.first(to - from - first)};
}

}  // namespace

Refusal::Refusal(Call call, int code, int cpu)
    : Error(refusal_text(call, code, cpu)), call(call), code(code), cpu(cpu) {}

KernelEvent::KernelEvent(const perf_event_attr& attr, pid_t tid, int cpu, const KernelEvent* group_leader)
    : fd_(static_cast<int>(::syscall(SYS_perf_event_open, &attr, tid, cpu,
                                     group_leader != nullptr ? group_leader->fd() : -1, PERF_FLAG_FD_CLOEXEC))),
      cpu_(cpu) {
    if (!fd_) throw Refusal(Refusal::Call::open, errno, cpu);
}

void KernelEvent::control(unsigned long request, uintptr_t argument) const {
    if (::ioctl(fd(), request, argument) == 0) return;
    const bool filter = request == PERF_EVENT_IOC_SET_FILTER;
    throw Refusal(filter ? Refusal::Call::set_filter : Refusal::Call::control, errno, cpu_);
}

uint64_t KernelEvent::id() const {
    uint64_t id = 0;
    control(PERF_EVENT_IOC_ID, reinterpret_cast<uintptr_t>(&id));
    return id;
}

void KernelEvent::enable() const { control(PERF_EVENT_IOC_ENABLE, 0); }
void KernelEvent::disable() const { control(PERF_EVENT_IOC_DISABLE, 0); }
void KernelEvent::redirect_to(const KernelEvent& owner) const { control(PERF_EVENT_IOC_SET_OUTPUT, owner.fd()); }

void KernelEvent::set_filter(const std::string& filter) const {
    control(PERF_EVENT_IOC_SET_FILTER, reinterpret_cast<uintptr_t>(filter.c_str()));
}

std::array<uint64_t, 4> KernelEvent::read() const {
    std::array<uint64_t, 4> values{};
    if (::read(fd(), values.data(), sizeof values) < 0) throw Refusal(Refusal::Call::control, errno, cpu_);
    return values;
}

void Ring::Unmap::operator()(uint8_t* start) const { ::munmap(start, size); }

Ring::Memory Ring::map(size_t size, size_t offset, int protection, Refusal::Call call) const {
    void* start = ::mmap(nullptr, size, protection, MAP_SHARED, fd_, static_cast<off_t>(offset));
    if (start == MAP_FAILED) throw Refusal(call, errno, cpu_);
    return Memory(static_cast<uint8_t*>(start), Unmap{size});
}

Ring::Ring(const KernelEvent& owner, size_t size)
    : fd_(owner.fd()),
      cpu_(owner.cpu()),
      records_(map(::getpagesize() + size, 0, PROT_READ | PROT_WRITE, Refusal::Call::map_records)),
      trace_(nullptr, Unmap{0}) {}

void Ring::map_trace(size_t size, bool overwrite) {
    control().aux_offset = records_.get_deleter().size;
    control().aux_size = size;
    trace_ = map(size, control().aux_offset, PROT_READ | (overwrite ? 0 : PROT_WRITE), Refusal::Call::map_trace);
}

void Ring::take_records(std::vector<uint8_t>& records) {
    const uint64_t head = __atomic_load_n(&control().data_head, __ATOMIC_ACQUIRE);
    if (head == page().data_tail) return;
    const Bytes ring(records_.get() + page().data_offset, page().data_size);
    for (const Bytes piece : ring_pieces(ring, page().data_tail, head)) {
        records.insert(records.end(), piece.begin(), piece.end());
    }
    __atomic_store_n(&control().data_tail, head, __ATOMIC_RELEASE);
}

std::array<Bytes, 2> Ring::trace(uint64_t from, uint64_t to) const {
    return ring_pieces(Bytes(trace_.get(), trace_size()), from, to);
}

std::vector<uint8_t> Ring::copy_trace(uint64_t from, uint64_t to) const {
    const auto [first, second] = trace(from, to);
    std::vector<uint8_t> copy(first.begin(), first.end());
    copy.insert(copy.end(), second.begin(), second.end());
    return copy;
}

void Ring::free_trace(uint64_t up_to) { __atomic_store_n(&control().aux_tail, up_to, __ATOMIC_RELEASE); }

}  // namespace cstrace::capture
