// Chooses the code that goes into an archive, and names it so that a CodeFinder finds it there.
#pragma once

#include <span>

#include "decode/events.h"
#include "disasm/code_finder.h"
#include "tracefile/archive/archive.h"

namespace cstrace::analysis {

// `paths` are those that `binaries` were found by. Code that is embedded in `trace` is left out.
tracefile::ArchivedCode choose_archived_code(const tracefile::Trace& trace,
                                             std::span<const decode::Binary* const> binaries,
                                             const disasm::SearchPaths& paths);

}  // namespace cstrace::analysis
