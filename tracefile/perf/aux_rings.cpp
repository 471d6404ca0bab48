#include "tracefile/perf/aux_rings.h"

#include <algorithm>

#include "etm/sink_bytes.h"

namespace cstrace::tracefile {
namespace {

uint64_t end_of(const Chunk& chunk) { return chunk.offset + chunk.data.size(); }

}  // namespace

AuxRings::AuxRings(const Timeline& timeline) {
    const std::vector<Chunk>& chunks = timeline.chunks;
    per_thread_ = !chunks.empty() && chunks.front().cpu < 0;
    for (const Chunk& chunk : chunks) rings_[per_thread_ ? chunk.tid : chunk.cpu].chunks.push_back(chunk);
    for (auto& [key, ring] : rings_) std::ranges::stable_sort(ring.chunks, {}, &Chunk::offset);

    // A ring fills in the order of the file. That of time can differ, as the emulator's threads share one ring.
    std::vector<int32_t> keys(timeline.announcements.size());
    for (const Step& step : timeline.steps) {
        if (step.kind == Step::Kind::aux) keys[step.index] = ring_of(step);
    }
    claims_.reserve(keys.size());
    for (size_t i = 0; i < keys.size(); ++i) claims_.push_back(claim(keys[i], timeline.announcements[i]));
}

int32_t AuxRings::ring_of(const Step& aux) const {
    const int32_t key = per_thread_ ? aux.tid : aux.cpu;
    return key < 0 && rings_.size() == 1 ? rings_.begin()->first : key;
}

AuxRings::Claim AuxRings::claim(int32_t ring, const Announcement& aux) {
    if (aux.size == 0) return {};
    const auto found = rings_.find(ring);
    if (found == rings_.end()) return {.lacks_start = true};
    auto& [chunks, claimed] = found->second;
    const uint64_t wanted_start = std::max(aux.offset, claimed.empty() ? 0 : claimed.back().second);
    const uint64_t wanted_end = aux.offset + aux.size;

    // The copy that holds the start or, in a snapshot, a later one that holds more of the rest.
    const auto overlap = [&](const Chunk& chunk) {
        return static_cast<int64_t>(std::min(wanted_end, end_of(chunk)) - std::max(wanted_start, chunk.offset));
    };
    auto best = std::ranges::upper_bound(chunks, wanted_start, {}, &Chunk::offset);
    if (best == chunks.end() || (best != chunks.begin() && overlap(best[-1]) >= overlap(*best))) --best;
    if (overlap(*best) <= 0) return {.lacks_start = true};

    const uint64_t start = std::max(wanted_start, best->offset);
    const uint64_t end = std::min(wanted_end, end_of(*best));
    claimed.emplace_back(start, end);
    return {best->data.subspan(start - best->offset, end - start), start > aux.offset, end < wanted_end};
}

std::vector<Chunk> AuxRings::unclaimed() const {
    std::vector<Chunk> rest;
    for (const auto& [key, ring] : rings_) {
        auto claim = ring.claimed.begin();
        uint64_t at = 0;
        for (const Chunk& chunk : ring.chunks) {
            at = std::max(at, chunk.offset);
            while (at < end_of(chunk)) {
                if (claim != ring.claimed.end() && claim->first <= at) {
                    at = std::max(at, claim++->second);
                    continue;
                }
                const uint64_t end = std::min(end_of(chunk), claim == ring.claimed.end() ? UINT64_MAX : claim->first);
                const Bytes data = chunk.data.subspan(at - chunk.offset, end - at);
                if (etm::is_padding(data)) {
                    if (end == end_of(chunk)) break;  // the next copy starts where this one's padding does
                } else {
                    rest.push_back({chunk.cpu, chunk.tid, at, data});
                }
                at = end;
            }
        }
    }
    return rest;
}

}  // namespace cstrace::tracefile
