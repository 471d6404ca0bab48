#include "analysis/input/input_list.h"

#include <algorithm>
#include <filesystem>

#include "analysis/input/input_options.h"
#include "base/error.h"
#include "tracefile/recording_folder.h"

namespace cstrace::analysis {

std::vector<std::string> input_paths(const std::vector<std::string>& paths) {
    if (paths.empty()) return {default_trace};
    std::vector<std::string> files;
    for (const std::string& path : paths) {
        if (path != "-" && tracefile::is_recording_folder(path)) {
            std::ranges::move(tracefile::recordings_in(path), std::back_inserter(files));
        } else {
            files.push_back(path);
        }
    }
    return files;
}

bool UnreadableInputs::try_to_read(const std::string& path, const std::function<void()>& read) {
    try {
        read();
        any_read_ = true;
        return true;
    } catch (const CheckFailed&) {
        throw;
    } catch (const Error& error) {
        std::error_code ignored;
        if (std::filesystem::symlink_status(path, ignored).type() == std::filesystem::file_type::not_found) throw;
        const std::string message = error.what();
        if (gaps_.empty()) first_error_ = message;
        ++gaps_[{tracefile::GapCause::unreadable_input, path, message.substr(0, message.find('\n'))}];
        return false;
    }
}

tracefile::GapCounts UnreadableInputs::gaps() const {
    if (!any_read_) throw Error(first_error_);
    return gaps_;
}

}  // namespace cstrace::analysis
