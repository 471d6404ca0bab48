#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace cstrace {

std::string_view trim(std::string_view text);
// Trims each part and drops the empty ones.
std::vector<std::string> split(std::string_view text, char separator);
// Without their line ends, and with the empty ones.
std::vector<std::string> lines_of(std::string_view text);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
std::string lower_case(std::string_view text);
std::string_view file_name(std::string_view path);

// Decimal, or hexadecimal after "0x". Nothing unless all of the text is the number.
std::optional<uint64_t> parse_number(std::string_view text);
std::string to_hex(Bytes bytes);
// "1,234,567"
std::string with_commas(uint64_t number);
// "64 KiB", "1.5 MiB"
std::string size_text(uint64_t bytes);
// "1 gap", "2,000 gaps"
std::string counted(uint64_t number, std::string_view noun);

// The columns that UTF-8 text takes on a terminal, at one for each character.
size_t columns_in(std::string_view text);
// Escapes control characters, so that a name from a traced program cannot drive the terminal or start a line.
std::string printable(std::string_view text);
// "; did you mean NAME?" for the closest of `candidates`, or empty if none is close.
std::string suggestion(std::string_view typed, const std::vector<std::string>& candidates);

}  // namespace cstrace
