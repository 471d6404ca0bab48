#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analysis/calls/timeline.h"
#include "base/output.h"

namespace cstrace::report {

// Writes a timeline in the JSON trace event format, which Perfetto opens.
class PerfettoWriter final : public analysis::TimelineListener {
public:
    static constexpr size_t deepest = 250;  // Perfetto's importer limits the nesting of slices

    PerfettoWriter(const tracefile::Trace& trace, Output& out) : trace_(trace), out_(out) {}

    void on_start(const analysis::FunctionTable& functions, analysis::TimeUnit unit) override;
    void on_track(const decode::Context& context) override;
    void on_begin(size_t track, uint32_t function, uint64_t time) override;
    void on_end(size_t track, uint64_t time) override;
    void on_wait(size_t track, const analysis::Wait& wait, uint64_t time) override;
    void on_gap(size_t track, const decode::Gap& gap, uint64_t time) override;
    void on_finish() override;

private:
    void write_event(std::string_view event);
    void write_timed_event(std::string_view phase, size_t track, uint64_t time, std::string_view fields);

    const tracefile::Trace& trace_;
    Output& out_;
    analysis::TimeUnit unit_ = analysis::TimeUnit::instructions;
    std::vector<std::string> function_fields_;
    std::vector<std::string> track_fields_;
    std::vector<std::vector<uint32_t>> open_slices_;  // by track: their functions, the innermost last
    std::string_view separator_ = "\n";
};

}  // namespace cstrace::report
