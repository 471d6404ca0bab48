// Which sink each CPU of a perf.data wrote to, and so which sources a fragment can hold.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tracefile/perf/recorder_note.h"
#include "tracefile/perf/records.h"

namespace cstrace::tracefile {

// The number by which the kernel knows a sink, on 64-bit machines.
uint32_t sink_hash(std::string_view name);

class SinkMap {
public:
    struct Sink {
        std::string name;
        bool certain = false;  // false if the file names no sink, so that this entry may stand for several
        bool raw = false;      // a TRBE: one CPU's own sink, whose trace has no frames
        size_t route = 0;
    };

    // Adds the sources and routes to `trace`. `requested` is the sink in the event's attributes, or 0.
    SinkMap(const OrderedRecords& records, const AuxtraceInfo& info, uint32_t requested, const RecorderNote& note,
            Trace& trace);

    size_t size() const { return sinks_.size(); }
    const Sink& operator[](size_t index) const { return sinks_[index]; }
    // For an unknown CPU, a sink that every source may have written to.
    size_t index_of(int32_t cpu) const;

private:
    size_t add_sink(Sink sink, Trace& trace);

    std::vector<Sink> sinks_;
    std::map<int32_t, size_t> by_cpu_;
    size_t any_ = 0;
};

}  // namespace cstrace::tracefile
