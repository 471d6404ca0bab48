#include "tracefile/gap.h"

#include <array>

namespace cstrace::tracefile {
namespace {

struct CauseText {
    std::string_view name;
    std::string_view remedy;
};

// In the order of GapCause.
constexpr std::array<CauseText, 18> cause_texts{{
    {"wrapped", "Record with --lossless, a larger --buffer, or a --filter."},
    {"overflow", "The trace bus could not keep up: trace fewer CPUs, or leave out --timestamps and --cycles."},
    {"not-recorded", "On hardware, --lossless leaves no time untraced, and `cstrace doctor` checks each CPU's path."},
    {"driver-race", "Record with --lossless, which keeps CPUs from starting and stopping a shared sink together."},
    {"lost-records", "The recorder fell behind: record again with --lossless or on a quieter machine."},
    {"incomplete-file", "Copy the file again, or record again and let the recorder finish."},
    {"unsynchronised", "Trace can be read only from a synchronisation point; a larger buffer keeps the start."},
    {"unknown-source", "Describe that trace ID in the snapshot, or record with a newer recorder."},
    {"bad-packet", "The trace is damaged, or the trace unit's registers are described wrongly."},
    {"unsupported", "Build cstrace against a newer OpenCSD, or record without that feature."},
    {"missing-code",
     "If the code has a file, give it with --symfs or --vmlinux, or use `cstrace archive` on the board."},
    {"wrong-code", "Decode against the very build that ran: use --symfs, or `cstrace archive` on the board."},
    {"ambiguous-mapping", "Record with --lossless or --emulate, or keep libraries loaded while tracing."},
    {"unknown-thread", "Record with thread IDs, outside any PID namespace."},
    {"unverified-code", "Have the runtime write a jitdump (for Node.js, --perf-prof), or record with --emulate."},
    {"cut-packet", "Only the last packet is lost. Stop the trace unit and flush the sink before reading it out."},
    {"unreadable-input", "Record that input again, or leave it out."},
    {"decoder-crash", "The trace is probably damaged there. OpenCSD 1.4.1 and later fix known crashes."},
}};
static_assert(cause_texts.size() == static_cast<size_t>(GapCause::decoder_crash) + 1);

}  // namespace

std::string_view name_of(GapCause cause) { return cause_texts[static_cast<size_t>(cause)].name; }

std::string_view remedy_for(GapCause cause) { return cause_texts[static_cast<size_t>(cause)].remedy; }

std::optional<GapCause> parse_gap_cause(std::string_view name) {
    for (size_t i = 0; i < cause_texts.size(); ++i) {
        if (cause_texts[i].name == name) return static_cast<GapCause>(i);
    }
    return std::nullopt;
}

}  // namespace cstrace::tracefile
