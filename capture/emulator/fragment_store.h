// What stands in for a sink under the emulator: it frames the threads' packets and writes them, or for a strobe only
// some of them, or for a flight recorder only the latest.
#pragma once

#include <deque>
#include <vector>

#include "capture/request.h"
#include "etm/formatter.h"
#include "tracefile/perf_writer.h"

namespace cstrace::capture {

class FragmentStore {
public:
    FragmentStore(const Emulation& emulation, tracefile::PerfWriter& writer);

    // `packets` start with a sync, and were made between `begin` and the time in `sample_id`.
    void add(const tracefile::SampleId& sample_id, uint64_t begin, Bytes packets);
    // Until the next call of add(), these displace no other thread's trace. They are for what each thread had not yet
    // handed over when a snapshot became due.
    void add_latest(const tracefile::SampleId& sample_id, uint64_t begin, Bytes packets);
    // Writes what the flight recorder holds, and returns how much that was.
    uint64_t save();
    // Whether the flight recorder has dropped any trace.
    bool has_forgotten() const { return has_forgotten_; }

private:
    struct Held {
        tracefile::SampleId sample_id;
        std::vector<uint8_t> packets;
    };

    void hold(Held fragment);
    void write_windows(const Strobe& strobe, const tracefile::SampleId& sample_id, uint64_t begin, Bytes packets);
    void write(const tracefile::SampleId& sample_id, Bytes packets, uint64_t flags = 0);

    const Emulation& emulation_;
    tracefile::PerfWriter& writer_;
    uint64_t snapshot_size_;
    std::deque<Held> held_;
    uint64_t bytes_held_ = 0;
    std::vector<Held> latest_;
    bool has_forgotten_ = false;
    etm::Formatter formatter_;
    std::vector<uint8_t> frames_;
};

}  // namespace cstrace::capture
