#include "capture/coresight/fragments.h"

#include <cstring>

#include "capture/perf/kernel_event.h"
#include "etm/packet_headers.h"
#include "etm/sink_bytes.h"

namespace cstrace::capture {

void flag_full_fragments(std::span<uint8_t> records, uint64_t sink_size) {
    for_each_record(records, [&](const perf_event_header& header, Bytes body) {
        if (header.type != PERF_RECORD_AUX) return;
        auto aux = load<AuxRecord>(body.data());
        if (aux.size >= sink_size) aux.flags |= PERF_AUX_FLAG_TRUNCATED;
        std::memcpy(&records[body.data() - records.data()], &aux, sizeof aux);
    });
}

// An even byte with bit 0 set is a trace ID. Otherwise it is data, and the frame's last byte holds its bit 0.
FrameContents read_frames(Bytes frames) {
    FrameContents contents;
    for (; frames.size() >= etm::frame_size; frames = frames.subspan(etm::frame_size)) {
        if (etm::starts_with_barrier(frames)) continue;
        const uint8_t low_bits = frames[etm::frame_size - 1];
        for (size_t at = 0; at < etm::frame_size - 1; ++at) {
            if (at % 2 == 1) {
                contents.data.push_back(frames[at]);
            } else if ((frames[at] & 1) != 0) {
                contents.trace_ids.insert(frames[at] >> 1);
            } else {
                contents.data.push_back(frames[at] | (low_bits >> at / 2 & 1));
            }
        }
    }
    return contents;
}

bool names_thread(Bytes packets, uint32_t tid) {
    for (size_t at = 0; at + 1 + sizeof tid <= packets.size(); ++at) {
        if ((packets[at] & etm::context_info::has_context_id) != 0 && load<uint32_t>(&packets[at + 1]) == tid)
            return true;
    }
    return false;
}

}  // namespace cstrace::capture
