// Chooses the code that goes into an archive, and names it so that a CodeFinder finds it there.
#pragma once

#include <functional>
#include <string>

#include "analysis/input/trace_input.h"
#include "tracefile/archive/archive.h"

namespace cstrace::analysis {

struct ArchiveContents {
    tracefile::ArchivedCode code;  // without the code that is embedded in the trace
    tracefile::GapCounts gaps;     // that a reader of the archive will find
    std::string why_empty;         // empty if any instruction was decoded
};

using EmbeddedCode = decltype(disasm::SearchPaths::embedded);

// Decodes `input` to learn which binaries ran. `own_vdso` is asked for this machine's vdso if the trace lacks one: on
// the machine that perf recorded it is the one that ran, which its build ID proves.
ArchiveContents choose_archive_contents(TraceInput& input, const std::function<EmbeddedCode()>& own_vdso);

}  // namespace cstrace::analysis
