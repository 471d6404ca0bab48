#include "tracefile/generated/perf_map.h"

#include <algorithm>

#include "base/text.h"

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
    constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
    if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
    std::vector<JitFunction> functions;
    while (!text.empty()) {
        const size_t end = std::min(text.find_first_of("\r\n"), text.size() - 1) + 1;
        std::string_view line = trim(text.substr(0, end));
        text.remove_prefix(end);
        const std::optional<uint64_t> start = take_hex_field(line);
        const std::optional<uint64_t> size = take_hex_field(line);
        if (start && size && *size != 0 && *size <= ~*start && !line.empty()) {
            functions.push_back({std::string(line), *start, *size});
        }
    }
    return functions;
}

}  // namespace cstrace::tracefile
