// The kernel's AUX records, each of which announces one fragment of trace, and the bytes of those fragments.
#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <set>
#include <span>
#include <vector>

#include "base/bytes.h"

namespace cstrace::capture {

// The start of the record's body.
struct AuxRecord {
    uint64_t offset = 0;  // in the AUX ring, unwrapped; with PERF_AUX_FLAG_OVERWRITE, that of the fragment's end
    uint64_t size = 0;
    uint64_t flags = 0;

    bool has(uint64_t flag) const { return (flags & flag) != 0; }
};

// An UltraSoc SMB that has wrapped gives all of its buffer, and its driver sets no flag. This sets TRUNCATED on each
// AUX record among `records` that is as large as the sink.
void flag_full_fragments(std::span<uint8_t> records, uint64_t sink_size);

// What a formatter put into whole frames, with no regard to which source each byte is from.
struct FrameContents {
    std::set<uint8_t> trace_ids;
    std::vector<uint8_t> data;
};
FrameContents read_frames(Bytes frames);

// Whether a context packet in unformatted ETMv4 or ETE trace gives `tid` as its context ID.
bool names_thread(Bytes packets, uint32_t tid);

}  // namespace cstrace::capture
