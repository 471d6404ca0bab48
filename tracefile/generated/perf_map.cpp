#include "tracefile/generated/perf_map.h"

#include "base/text.h"
#include "base/utf8.h"

namespace cstrace::tracefile {
namespace {

// Java writes "0x" before its numbers, and most runtimes do not.
std::optional<uint64_t> take_hex_field(std::string_view& line) {
    const std::string field = lower_case(line.substr(0, line.find_first_of(" \t")));
    line = trim(line.substr(field.size()));
    return parse_number(field.starts_with("0x") ? field : "0x" + field);
}

}  // namespace

std::vector<JitFunction> read_perf_map(std::string_view text) {
    std::vector<JitFunction> functions;
    for (const std::string& whole_line : source_lines(text)) {
        std::string_view line = trim(whole_line);
        const std::optional<uint64_t> start = take_hex_field(line);
        const std::optional<uint64_t> size = take_hex_field(line);
        if (start && size && *size != 0 && *size <= ~*start && !line.empty()) {
            functions.push_back({std::string(line), *start, *size});
        }
    }
    return functions;
}

}  // namespace cstrace::tracefile
