// Reads a unified diff, as git, GitHub and `diff -u` write it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace cstrace::analysis {

// A file that exists once a diff has been applied.
struct DiffFile {
    std::string name;                       // as the diff spells it, with any prefix: "b/src/parse.c"
    size_t prefix_parts = 0;                // how many of its leading folders seem to be such a prefix
    std::map<uint32_t, std::string> added;  // the added and changed lines, by their new numbers

    bool operator==(const DiffFile&) const = default;
};

// The files with added lines, by name. Text around the hunks, such as that of a mail, is ignored. Where a series of
// patches changes a file more than once, the numbers are those after the last patch.
// Throws if the text is damaged, or is neither blank nor a unified diff. `source` names it in the message.
std::vector<DiffFile> parse_unified_diff(std::string_view text, const std::string& source);

// Reads a file, a pipe, or standard input for "-".
std::vector<DiffFile> read_unified_diff(const std::string& path);

}  // namespace cstrace::analysis
