#include "tracefile/perf/aux_rings.h"

#include <algorithm>

#include "etm/sink_bytes.h"

namespace cstrace::tracefile {
namespace {

uint64_t end_of(const AuxtraceRecord& auxtrace) { return auxtrace.offset + auxtrace.data.size(); }

}  // namespace

AuxRings::AuxRings(const OrderedRecords& records) {
    const std::vector<AuxtraceRecord>& auxtraces = records.auxtraces;
    per_thread_ = !auxtraces.empty() && auxtraces.front().cpu < 0;
    for (const AuxtraceRecord& auxtrace : auxtraces)
        rings_[per_thread_ ? auxtrace.tid : auxtrace.cpu].auxtraces.push_back(auxtrace);
    for (auto& [key, ring] : rings_) std::ranges::stable_sort(ring.auxtraces, {}, &AuxtraceRecord::offset);

    // Claims are made in the order of the file, in which a ring fills. The order of time can differ, since the
    // emulator's threads share one ring.
    std::vector<int32_t> keys(records.aux_records.size());
    for (const TraceRecord& record : records.trace_records) {
        if (record.kind == TraceRecord::Kind::aux) keys[record.index] = ring_of(record);
    }
    claims_.reserve(keys.size());
    for (size_t i = 0; i < keys.size(); ++i) claims_.push_back(claim(keys[i], records.aux_records[i]));
}

int32_t AuxRings::ring_of(const TraceRecord& aux) const {
    const int32_t key = per_thread_ ? aux.tid : aux.cpu;
    return key < 0 && rings_.size() == 1 ? rings_.begin()->first : key;
}

AuxRings::Claim AuxRings::claim(int32_t ring, const AuxRecord& aux) {
    if (aux.size == 0) return {};
    const auto found = rings_.find(ring);
    if (found == rings_.end()) return {.lacks_start = true};
    auto& [auxtraces, claimed] = found->second;
    const uint64_t wanted_start = std::max(aux.offset, claimed.empty() ? 0 : claimed.back().second);
    const uint64_t wanted_end = aux.offset + aux.size;

    // The copy that holds the start or, in a snapshot, a later one that holds more of the rest.
    const auto overlap = [&](const AuxtraceRecord& auxtrace) {
        return static_cast<int64_t>(std::min(wanted_end, end_of(auxtrace)) - std::max(wanted_start, auxtrace.offset));
    };
    auto best = std::ranges::upper_bound(auxtraces, wanted_start, {}, &AuxtraceRecord::offset);
    if (best == auxtraces.end() || (best != auxtraces.begin() && overlap(best[-1]) >= overlap(*best))) --best;
    if (overlap(*best) <= 0) return {.lacks_start = true};

    const uint64_t start = std::max(wanted_start, best->offset);
    const uint64_t end = std::min(wanted_end, end_of(*best));
    claimed.emplace_back(start, end);
    return {best->data.subspan(start - best->offset, end - start), start > aux.offset, end < wanted_end};
}

std::vector<AuxtraceRecord> AuxRings::unclaimed() const {
    std::vector<AuxtraceRecord> rest;
    for (const auto& [key, ring] : rings_) {
        auto claim = ring.claimed.begin();
        uint64_t at = 0;
        for (const AuxtraceRecord& auxtrace : ring.auxtraces) {
            at = std::max(at, auxtrace.offset);
            while (at < end_of(auxtrace)) {
                if (claim != ring.claimed.end() && claim->first <= at) {
                    at = std::max(at, claim++->second);
                    continue;
                }
                const uint64_t end =
                    std::min(end_of(auxtrace), claim == ring.claimed.end() ? UINT64_MAX : claim->first);
                const Bytes data = auxtrace.data.subspan(at - auxtrace.offset, end - at);
                if (etm::is_padding(data)) {
                    if (end == end_of(auxtrace)) break;  // the next copy starts where this one's padding does
                } else {
                    rest.push_back({auxtrace.cpu, auxtrace.tid, at, data});
                }
                at = end;
            }
        }
    }
    return rest;
}

}  // namespace cstrace::tracefile
