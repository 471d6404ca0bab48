// The source files of a coverage report: where they are, which ones count, and what their markers leave out.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/coverage/tally.h"
#include "analysis/source_map.h"

namespace cstrace::analysis {

class CoverageSources {
public:
    // Throws if an option is malformed.
    explicit CoverageSources(const CoverageOptions& options);

    std::string root() const { return root_.string(); }
    // For a path as DWARF gives it. Null if the file is left out.
    SourceTally* find(std::string_view compiled_path);
    // For a source that a symbol table names, without its folder.
    void note_linked(std::string_view name) { linked_.emplace(name); }
    // Fills in the files of `coverage`, with their markers applied, and warns of the sources that it lacks.
    void finish(Coverage& coverage);
    // Some of the files that were left out, for when none remains.
    const std::vector<std::string>& some_rejected() const { return rejected_; }

private:
    struct Pattern {
        std::string typed;
        std::string glob;
        bool used = false;
    };

    std::filesystem::path locate(std::string_view compiled_path) const;
    SourceTally* admit(std::string_view compiled_path);
    bool is_chosen(const std::string& path, const std::string& name);
    void find_sources_without_lines(Coverage& coverage);
    void find_sources_in_no_binary(Coverage& coverage);

    CoverageOptions options_;
    std::filesystem::path root_;
    bool has_stated_extent_ = false;  // --root or --include says which sources there should be
    std::set<std::string, std::less<>> linked_;
    SourceMap source_map_;
    std::vector<Pattern> include_;
    std::vector<Pattern> exclude_;
    std::map<std::string, SourceTally*, std::less<>> by_compiled_path_;
    std::map<std::string, SourceTally> tallies_;  // by path on this machine
    std::vector<std::string> rejected_;
};

}  // namespace cstrace::analysis
