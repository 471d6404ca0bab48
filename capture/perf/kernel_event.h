// One perf_event_open descriptor, and the rings that it can own.
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/descriptor.h"
#include "base/error.h"

namespace cstrace::capture {

// A call that the kernel refused. Its errno is seldom the real cause: see explain_refusal().
class Refusal : public Error {
public:
    enum class Call : uint8_t { open, map_records, map_trace, set_filter, control };
    Refusal(Call call, int code, int cpu);

    Call call;
    int code;
    int cpu;
};

class KernelEvent {
public:
    // `tid` -1 is every thread on `cpu`, and `cpu` -1 is every CPU that `tid` runs on.
    KernelEvent(const perf_event_attr& attr, pid_t tid, int cpu, const KernelEvent* group_leader = nullptr);

    int fd() const { return fd_.get(); }
    int cpu() const { return cpu_; }
    uint64_t id() const;
    // These three reach the copies that children inherited, too.
    void enable() const;
    void disable() const;
    void set_filter(const std::string& filter) const;
    // Sends this event's output to the rings of `owner`.
    void redirect_to(const KernelEvent& owner) const;
    // The count, followed by what attr.read_format asks for.
    std::array<uint64_t, 4> read() const;

private:
    void control(unsigned long request, uintptr_t argument) const;

    Descriptor fd_;
    int cpu_;
};

// The ring of records, and optionally the AUX ring of trace, of one CPU. Sizes are powers of two, in whole pages.
class Ring {
public:
    Ring(const KernelEvent& owner, size_t size);
    // With `overwrite`, the kernel keeps the newest trace and never waits for us.
    void map_trace(size_t size, bool overwrite);

    // Appends the whole records that are waiting, and frees their space.
    void take_records(std::vector<uint8_t>& records);

    size_t trace_size() const { return trace_ ? trace_.get_deleter().size : 0; }
    uint64_t trace_head() const { return __atomic_load_n(&page().aux_head, __ATOMIC_ACQUIRE); }
    // Trace between two unwrapped positions, in two pieces if the ring wraps there.
    std::array<Bytes, 2> trace(uint64_t from, uint64_t to) const;
    std::vector<uint8_t> copy_trace(uint64_t from, uint64_t to) const;
    void free_trace(uint64_t up_to);

    const perf_event_mmap_page& page() const { return *reinterpret_cast<perf_event_mmap_page*>(records_.get()); }

private:
    struct Unmap {
        size_t size;
        void operator()(uint8_t* start) const;
    };
    using Memory = std::unique_ptr<uint8_t, Unmap>;

    Memory map(size_t size, size_t offset, int protection, Refusal::Call call) const;
    perf_event_mmap_page& control() { return *reinterpret_cast<perf_event_mmap_page*>(records_.get()); }

    int fd_;
    int cpu_;
    Memory records_;
    Memory trace_;
};

// Calls `visit(header, body)` for each of the kernel's records.
template <typename Visitor>
void for_each_record(Bytes records, Visitor visit) {
    while (!records.empty()) {
        const auto header = load<perf_event_header>(records.data());
        visit(header, records.subspan(sizeof header, header.size - sizeof header));
        records = records.subspan(header.size);
    }
}

}  // namespace cstrace::capture
