// What cstrace adds to a perf.data, in places that perf ignores: an opening note directly after the file header, and
// a closing note as a feature section, or in a stream, two attachments. Each is a list of named values; unknown names
// are skipped.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/byte_writer.h"
#include "tracefile/perf_writer.h"
#include "tracefile/trace.h"

namespace cstrace::tracefile {

constexpr const char* opening_note_key = "opening";
constexpr const char* closing_note_key = "closing";

ByteWriter opening_note(const RecordingStart& recording);
ByteWriter closing_note(const RecordingEnd& end);

// The part of the notes that has no place in a Trace.
struct RecorderNote {
    EventBinding binding = EventBinding::tasks;
    bool lossless = false;
    std::optional<Gap> strobing;
    std::map<int, std::string> sinks;  // by CPU
    // As in RecordingEnd.
    std::map<std::string, std::string> code_hashes;
    std::map<std::string, Inode> changed_files;
    std::vector<ClockPair> clock_pairs;
};

bool is_recorder_note(Bytes bytes);
// Reads either note. `bytes` may go on past its end.
void read_recorder_note(Bytes bytes, Trace& trace, RecorderNote& note);

}  // namespace cstrace::tracefile
