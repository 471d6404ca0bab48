// MMAP and MMAP2 records, and which build of a file each one mapped.
#pragma once

#include <optional>
#include <vector>

#include "tracefile/perf/features.h"
#include "tracefile/perf/recorder_note.h"

namespace cstrace::tracefile {

// Nothing for a mapping of data, or of a guest's code.
std::optional<Mapping> read_mapping(const PerfRecord& record, ByteReader& in);

// Gives each mapping whose record has no CodeId the one that the recorder found at its path when it finished. If the
// file had been replaced by then, the mapping gets CodeId::replaced.
void identify_mappings(std::vector<SideBand>& side_band, const BuildIds& build_ids, const RecorderNote& note);

}  // namespace cstrace::tracefile
