#pragma once

#include <set>
#include <string>
#include <vector>

#include "analysis/path/selection.h"
#include "decode/profile.h"

namespace cstrace::analysis {

// The binaries to report on, each named by its path or its file name. With no names, all are chosen.
struct BinaryChoice {
    std::vector<std::string> names;

    bool selects(const std::string& path) const;
    // selects() as a function, or an empty function if all binaries are chosen.
    BinaryFilter filter() const;
    // Throws if a name matches none of the paths in `ran`. The message lists `gaps`, which may be the cause.
    void require_each_in(const std::set<std::string>& ran, const tracefile::GapCounts& gaps) const;
    // Drops the binaries that are not chosen, after the same check.
    void apply_to(decode::Profile& profile) const;
};

}  // namespace cstrace::analysis
