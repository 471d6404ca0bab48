#pragma once

#include <optional>

#include "analysis/index/cursor.h"
#include "api/conversions.h"

namespace cstrace {

struct Cursor::State {
    // Decodes only when something is asked, so that a cursor for each of many threads costs nothing.
    const analysis::Cursor& at(uint64_t wanted);
    uint64_t time_at(uint64_t wanted);

    std::shared_ptr<analysis::TraceIndex> index;  // owns all that the references below refer to
    const tracefile::Trace& trace;
    const analysis::IndexedThread& indexed;
    api::BinaryIndices binaries;
    Thread thread;
    uint64_t number = 1;
    std::optional<analysis::Cursor> decoded;
};

}  // namespace cstrace
