// `record --reduce`: counts a recording as it is made, and keeps its profile on disk up to date.
#pragma once

#include <chrono>
#include <string>

#include "analysis/input/reducer.h"
#include "capture/recording.h"

namespace cstrace::cli {

class ReducedRecording {
public:
    // Completes the request's Reduction. Throws if the profile cannot be written.
    explicit ReducedRecording(capture::RecordRequest& request);

    // Writes the profile, and returns the closing line.
    std::string finish();

private:
    using Clock = std::chrono::steady_clock;

    void add(const Descriptor& part);
    void write(const decode::Profile& profile) const;

    std::string path_;
    analysis::Reducer reducer_;
    Clock::time_point next_save_;
};

}  // namespace cstrace::cli
