#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tracefile/trace.h"

namespace cstrace::capture {

// The running kernel's code. It patches itself, so no file on disk holds what really runs.
class KernelText {
public:
    // Reads /proc/kallsyms and /proc/modules. Throws if they hide the addresses from this user.
    KernelText();

    // The kernel and each module, with their build IDs.
    const std::vector<tracefile::Mapping>& mappings() const { return mappings_; }
    const std::string& kallsyms() const { return kallsyms_; }
    // A function's address and size.
    std::optional<std::pair<uint64_t, uint64_t>> function(std::string_view name) const;

    // Writes kcore, kallsyms and modules as `perf record --kcore` does. Call it with the events open, since opening
    // them patches the scheduler. It may add a mapping.
    void save(const std::string& directory);

private:
    std::optional<uint64_t> address_of(std::string_view name) const;

    std::string kallsyms_;
    std::string modules_;
    std::vector<tracefile::Mapping> mappings_;
};

}  // namespace cstrace::capture
