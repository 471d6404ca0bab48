#include "capture/output/trace_output.h"

#include <filesystem>

#include "base/error.h"
#include "capture/durations.h"
#include "tracefile/recording_folder.h"

namespace cstrace::capture {
namespace {

tracefile::RecordingStart start_for(const RecordRequest& request, tracefile::RecordingStart start) {
    using tracefile::FileForm;
    const auto& to = request.destination;
    if (std::holds_alternative<Stream>(to)) start.form = FileForm::stream;
    if (std::holds_alternative<Reduction>(to)) start.form = FileForm::file;
    if (request.is_in_parts()) start.part = 1;
    if (const Strobe* strobe = request.strobe()) {
        start.strobing = fmt::format("Tracing was on for {} in each {}, so the counts are a sample.",
                                     duration_text(strobe->on), duration_text(strobe->period));
    }
    start.command_line = request.command_line;
    return start;
}

}  // namespace

TraceOutput::TraceOutput(const RecordRequest& request, tracefile::RecordingStart start, PartQueue* queue)
    : request_(request), queue_(queue), writer_(destination(), start_for(request, std::move(start))) {
    if (const auto* rotation = std::get_if<Rotation>(&request.destination)) period_ = rotation->period;
}

std::vector<int> TraceOutput::descriptors(const RecordRequest& request, const PartQueue* queue) {
    if (const auto* stream = std::get_if<Stream>(&request.destination)) return {stream->fd};
    return queue != nullptr ? queue->descriptors() : std::vector<int>();
}

tracefile::Destination TraceOutput::destination() const {
    if (queue_ != nullptr) return {"the trace in memory", queue_->open_part()};
    if (const auto* stream = std::get_if<Stream>(&request_.destination)) return {"standard output", stream->fd};
    const bool rotates = std::holds_alternative<Rotation>(request_.destination);
    return {rotates ? tracefile::part_of_recording(request_.output, part_) : request_.output};
}

std::string TraceOutput::kcore_directory() const {
    const auto* reduction = std::get_if<Reduction>(&request_.destination);
    if (reduction == nullptr) return writer_.kcore_directory();
    std::string folder = reduction->code_folder + "/kcore_dir";
    tracefile::make_recording_folder(folder);
    return folder;
}

void TraceOutput::add_losses(tracefile::RecordingEnd& end) const {
    end.losses.insert(end.losses.end(), dropped_parts_,
                      {tracefile::GapCause::not_recorded, "counting fell behind",
                       "Trace came faster than it could be counted; with --lossless, the workload waits."});
}

bool TraceOutput::has_part_for_each_snapshot() const {
    return std::holds_alternative<Rotation>(request_.destination) && !period_;
}

bool TraceOutput::is_unused() const { return has_part_for_each_snapshot() && part_ > 1 && !has_trace(); }

Duration TraceOutput::time_left() const { return period_ ? period_start_ + *period_ - Clock::now() : Duration::max(); }

bool TraceOutput::is_part_due() {
    const auto* reduction = std::get_if<Reduction>(&request_.destination);
    if (reduction == nullptr) return time_left() <= Duration::zero();
    // A part may grow for a while, in the hope that counting catches up.
    constexpr uint64_t most_growth = 4;
    const uint64_t size = writer_.file_bytes() - preface_size_;
    if (size < reduction->part_size) return false;
    return when_behind_ != WhenBehind::drop || size >= most_growth * reduction->part_size || queue_->is_idle();
}

bool TraceOutput::confirm_part() {
    if (!period_) return true;
    period_start_ += (Clock::now() - period_start_) / *period_ * *period_;
    return has_trace();
}

void TraceOutput::next_part(uint64_t oldest_trace) {
    if (queue_ != nullptr && when_behind_ == WhenBehind::drop && !queue_->is_idle()) {
        queue_->drop();
        ++dropped_parts_;
    } else if (queue_ != nullptr) {
        queue_->submit();
        dropped_parts_ = 0;
        if (when_behind_ == WhenBehind::never) queue_->wait_until_idle();
    }
    ++part_;
    writer_.begin_next_part(destination(), oldest_trace);
    if (!has_part_for_each_snapshot()) writer_.start();
    trace_before_part_ = writer_.trace_bytes();
    preface_size_ = writer_.file_bytes();
}

void TraceOutput::close() {
    if (queue_ == nullptr) return;
    queue_->submit();
    queue_->wait_until_idle();
}

}  // namespace cstrace::capture
