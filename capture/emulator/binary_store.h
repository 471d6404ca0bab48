// Copies of the binaries that run, since a suite may rebuild or delete them before they are decoded.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "base/code_id.h"
#include "base/temporary_folder.h"
#include "tracefile/perf_writer.h"

namespace cstrace::capture {

class BinaryStore {
public:
    // With a folder of recordings, the copies stay in it, and its recorders share them. Otherwise they are temporary.
    explicit BinaryStore(std::optional<std::string> recording_folder)
        : recording_folder_(std::move(recording_folder)) {}

    // Copies the file, unless it is the distribution's or has been copied before. Throws if that fails.
    void keep(const std::string& path);
    // Puts into the recording each temporary copy whose original is now gone or different.
    void embed_changed(tracefile::PerfWriter& writer) const;

private:
    std::string folder();

    std::optional<std::string> recording_folder_;
    std::optional<TemporaryFolder> temporary_;
    std::map<std::string, std::string> last_versions_;  // by path, so that a file is not read again for each process
    std::map<CodeId, std::set<std::string>> paths_;
};

}  // namespace cstrace::capture
