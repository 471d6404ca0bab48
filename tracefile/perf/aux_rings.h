// Finds the bytes of each AUX record among the recorder's copies of the AUX rings.
#pragma once

#include <map>
#include <vector>

#include "tracefile/perf/records.h"

namespace cstrace::tracefile {

class AuxRings {
public:
    // The bytes of one AUX record that the file holds. A snapshot, or a recorder that fell behind, lacks some.
    struct Claim {
        Bytes data;
        bool lacks_start = false;
        bool lacks_end = false;
    };

    explicit AuxRings(const OrderedRecords& records);

    bool per_thread() const { return per_thread_; }
    // The CPU, or in a per-thread recording the thread, whose ring that AUX record speaks of.
    int32_t ring_of(const TraceRecord& aux) const;
    // No byte is given out twice, so a damaged file cannot multiply the work of decoding.
    const Claim& claim_of(const TraceRecord& aux) const { return claims_[aux.index]; }
    // What no AUX record has claimed, other than padding.
    std::vector<AuxtraceRecord> unclaimed() const;

private:
    struct Ring {
        std::vector<AuxtraceRecord> auxtraces;               // by offset
        std::vector<std::pair<uint64_t, uint64_t>> claimed;  // ascending
    };

    Claim claim(int32_t ring, const AuxRecord& aux);

    bool per_thread_ = false;
    std::map<int32_t, Ring> rings_;
    std::vector<Claim> claims_;  // as OrderedRecords::aux_records
};

}  // namespace cstrace::tracefile
