// Finds a trigger's function in the files that a workload maps.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "capture/request.h"

namespace cstrace::capture {

struct TriggerSites {
    std::vector<uint64_t> entries;
    std::vector<uint64_t> returns;
    bool has_other_exits = false;  // a tail call, or a jump through a register that may be one
};

class TriggerFinder {
public:
    // Throws if the trigger names a file that lacks the function.
    explicit TriggerFinder(Trigger trigger);

    const Trigger& trigger() const { return trigger_; }
    // The addresses within an executable mapping of `path`, which lies under `root` for us. No entries if there are
    // none.
    TriggerSites in_mapping(const std::string& root, const std::string& path, uint64_t start, uint64_t size,
                            uint64_t file_offset);

    bool has_found() const { return found_; }
    // For as long as it has not: a sentence with the likely cause.
    std::string why_not_found() const;

private:
    bool is_wanted(const std::string& root, const std::string& path) const;
    TriggerSites read_file_offsets(const std::string& path);

    Trigger trigger_;
    std::map<std::string, TriggerSites> by_file_;  // as file offsets, by the file's identity
    std::vector<std::string> first_files_;         // in which to look for a like name
    bool found_ = false;
    bool found_resolver_ = false;
};

}  // namespace cstrace::capture
