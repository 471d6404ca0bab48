// The feature sections of perf and simpleperf.
#pragma once

#include <map>
#include <string>

#include "tracefile/perf/file.h"
#include "tracefile/trace.h"

namespace cstrace::tracefile {

using BuildIds = std::map<std::string, std::string>;  // by path

void add_build_id(BuildIds& ids, uint16_t misc, Bytes body, std::string_view what);
BuildIds read_build_ids(const PerfFile& file);

// simpleperf's keys and values; empty for any other recorder.
std::map<std::string, std::string> read_simpleperf_meta(const PerfFile& file);

// Adds the recorder, its command line and the machine to what `origin` has already.
void read_origin(const PerfFile& file, Origin& origin);

}  // namespace cstrace::tracefile
