// Works out from its bytes what a bare buffer dump does not say: where its frames start, whether it came through a
// trace port, and which trace IDs are instruction trace.
#pragma once

#include "tracefile/trace.h"

namespace cstrace::decode {

// `trace` comes from open_raw_dump(), with one source that stands for all. It gets a source for each trace ID found,
// or else the reason why it is empty.
void find_dump_layout(tracefile::Trace& trace);

}  // namespace cstrace::decode
