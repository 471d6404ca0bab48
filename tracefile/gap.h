#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace cstrace::tracefile {

// Why part of the execution is not in a result. Filtered code, excluded exception levels and interrupts are not gaps.
enum class GapCause : uint8_t {
    wrapped,            // the sink or the AUX ring overwrote or dropped trace
    overflow,           // the trace unit's FIFO overflowed
    not_recorded,       // the workload ran while nothing traced it
    driver_race,        // CPUs that share a sink stopped or started together
    lost_records,       // side-band records, or the bytes of an announced fragment, are absent
    incomplete_file,    // the recorder was killed, or the file was cut
    unsynchronised,     // bytes before a synchronisation point
    unknown_source,     // frames of a trace ID that the file does not describe
    bad_packet,         // bytes that are not trace
    unsupported,        // valid trace that this build cannot follow
    missing_code,       // no copy of the code that ran
    wrong_code,         // the copy is not the code that ran
    ambiguous_mapping,  // the trace does not tell which of two binaries ran
    unknown_thread,     // the trace does not tell which process ran
    unverified_code,    // the only copy of generated code was taken at another time than it ran
    cut_packet,         // the trace ends inside a packet
    unreadable_input,   // one of several inputs could not be read
    decoder_crash,      // OpenCSD crashed on a piece of the trace
};

// As stored in profiles: "missing-code".
std::string_view name_of(GapCause cause);
std::optional<GapCause> parse_gap_cause(std::string_view name);
// What to do about it, as a sentence.
std::string_view remedy_for(GapCause cause);

// The detail of a `not_recorded` gap that makes the counts a sample.
constexpr std::string_view strobing_detail = "strobing";

// The explanation of a `wrapped` gap in what `cstrace dump` has saved.
constexpr std::string_view sysfs_wrap_explanation = "The sink filled in a sysfs session, and kept the newest trace.";

struct Gap {
    GapCause cause;
    // What it concerns: a binary's path for missing and wrong code, otherwise a sink, a source or a short phrase.
    // Gaps with equal fields are counted together, so this holds no offsets or addresses.
    std::string detail;
    // Anything more that the user needs, such as a build ID or where we looked.
    std::string explanation;

    bool is_of_code() const { return cause == GapCause::missing_code || cause == GapCause::wrong_code; }
    bool is_strobing() const { return cause == GapCause::not_recorded && detail == strobing_detail; }
    auto operator<=>(const Gap&) const = default;
};

using GapCounts = std::map<Gap, uint64_t>;

}  // namespace cstrace::tracefile
