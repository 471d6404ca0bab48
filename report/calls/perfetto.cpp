#include "report/calls/perfetto.h"

#include <fmt/compile.h>

#include <algorithm>
#include <utility>

#include "analysis/names.h"
#include "base/json.h"
#include "base/text.h"
#include "report/calls/time_text.h"
#include "report/text/places.h"

namespace cstrace::report {
namespace {

std::string_view unit_note(analysis::TimeUnit unit) {
    if (unit == analysis::TimeUnit::nanoseconds) return "";
    return unit == analysis::TimeUnit::ticks ? " [1 ns = 1 timestamp tick]" : " [1 ns = 1 instruction]";
}

}  // namespace

void PerfettoWriter::on_start(const analysis::FunctionTable& functions, analysis::TimeUnit unit) {
    unit_ = unit;
    for (uint32_t id = 0; id < functions.size(); ++id) {
        function_fields_.push_back(fmt::format(R"(,"cat":{},"name":{})", json_string(file_name(functions[id].binary)),
                                               json_string(analysis::brief_name(functions[id].name))));
    }
    out_.print(R"({{"otherData":{{"emulated":{}}},"traceEvents":[)", trace_.origin.emulated);
}

void PerfettoWriter::on_track(const decode::Context& context) {
    constexpr uint64_t beyond_real_ids = uint64_t{1} << 23;
    const decode::Thread& thread = *context.thread;
    const bool is_thread = thread.tid > 0;
    const uint64_t pid = is_thread ? std::max(thread.pid, 1) : beyond_real_ids;
    const uint64_t tid = is_thread ? thread.tid : beyond_real_ids + 1 + context.source;
    std::string ids = fmt::format(R"("pid":{},"tid":{})", pid, tid);
    const auto name = [&](std::string_view what, const std::string& text) {
        write_event(fmt::format(R"({{"ph":"M",{},"name":"{}","args":{{"name":{}}}}})", ids, what,
                                json_string(text + std::string(unit_note(unit_)))));
    };
    if (!is_thread || thread.pid == thread.tid) name("process_name", is_thread ? thread.comm : "CPUs");
    name("thread_name", is_thread ? thread.comm : analysis::thread_label(trace_, context));
    track_fields_.push_back(std::move(ids));
    open_slices_.emplace_back();
}

void PerfettoWriter::on_begin(size_t track, uint32_t function, uint64_t time) {
    open_slices_[track].push_back(function);
    write_timed_event("B", track, time, function_fields_[function]);
}

// The format lets an end go without a name and a category, but Chrome's DevTools pair events by them.
void PerfettoWriter::on_end(size_t track, uint64_t time) {
    write_timed_event("E", track, time, function_fields_[open_slices_[track].back()]);
    open_slices_[track].pop_back();
}

void PerfettoWriter::on_wait(size_t track, const analysis::Wait& wait, uint64_t time) {
    const std::string fields =
        fmt::format(R"(,"cat":"{}","name":"[{}]")", wait.is_pause() ? "paused" : "off CPU", wait_name(wait));
    write_timed_event("B", track, time, fields);
    write_timed_event("E", track, time + wait.length, fields);
}

void PerfettoWriter::on_gap(size_t track, const decode::Gap& gap, uint64_t time) {
    write_timed_event("i", track, time,
                      fmt::format(R"(,"s":"t","cat":"gap","name":{})", json_string("gap: " + gap_name(gap))));
}

void PerfettoWriter::on_finish() { out_.write("\n]}\n"); }

void PerfettoWriter::write_event(std::string_view event) {
    out_.write(std::exchange(separator_, ",\n"));
    out_.write(event);
}

void PerfettoWriter::write_timed_event(std::string_view phase, size_t track, uint64_t time, std::string_view fields) {
    // The format counts in microseconds.
    fmt::memory_buffer event;
    fmt::format_to(fmt::appender(event), FMT_COMPILE(R"({{"ph":"{}",{},"ts":{}.{:03}{}}})"), phase,
                   track_fields_[track], time / 1000, time % 1000, fields);
    write_event({event.data(), event.size()});
}

}  // namespace cstrace::report
