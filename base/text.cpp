#include "base/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>
#include <utility>

namespace cstrace {
namespace {

// Two letters that change places count as one slip.
size_t edit_distance(std::string_view from, std::string_view to) {
    std::vector<size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    std::vector<size_t> above = row;
    for (size_t i = 0; i < from.size(); ++i) {
        const std::vector<size_t> two_above = std::exchange(above, row);
        ++row[0];
        for (size_t j = 0; j < to.size(); ++j) {
            row[j + 1] = std::min({row[j] + 1, above[j + 1] + 1, above[j] + (from[i] == to[j] ? 0 : 1)});
            const bool swapped = i > 0 && j > 0 && from[i] == to[j - 1] && from[i - 1] == to[j];
            if (swapped) row[j + 1] = std::min(row[j + 1], two_above[j - 1] + 1);
        }
    }
    return row.back();
}

// The code point that `text` starts with, if it is one that reorders what follows, ends a line, or is barred from XML.
std::optional<unsigned> disruptive_character(std::string_view text) {
    if (text.size() < 3 || (text[0] & 0xf0) != 0xe0 || (text[1] & 0xc0) != 0x80 || (text[2] & 0xc0) != 0x80)
        return std::nullopt;
    const unsigned code = (text[0] & 0xfU) << 12 | (text[1] & 0x3fU) << 6 | (text[2] & 0x3fU);
    const bool disrupts = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) || code >= 0xfffe;
    return disrupts ? std::optional(code) : std::nullopt;
}

}  // namespace

std::string_view trim(std::string_view text) {
    constexpr std::string_view blanks = " \t\r\n";
    const size_t first = text.find_first_not_of(blanks);
    return first == std::string_view::npos ? "" : text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::vector<std::string> split(std::string_view text, char separator) {
    std::vector<std::string> parts;
    for (size_t start = 0; start < text.size();) {
        const size_t end = std::min(text.find(separator, start), text.size());
        if (const auto part = trim(text.substr(start, end - start)); !part.empty()) parts.emplace_back(part);
        start = end + 1;
    }
    return parts;
}

std::vector<std::string> lines_of(std::string_view text) {
    std::vector<std::string> lines;
    while (!text.empty()) {
        std::string_view line = text.substr(0, text.find('\n'));
        text.remove_prefix(std::min(line.size() + 1, text.size()));
        if (line.ends_with('\r')) line.remove_suffix(1);
        lines.emplace_back(line);
    }
    return lines;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
    return fmt::format("{}", fmt::join(parts, separator));
}

std::string lower_case(std::string_view text) {
    std::string lowered(text);
    for (char& letter : lowered) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    return lowered;
}

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::optional<uint64_t> parse_number(std::string_view text) {
    const bool hex = text.starts_with("0x") || text.starts_with("0X");
    if (hex) text.remove_prefix(2);
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, hex ? 16 : 10);
    if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
    return value;
}

std::string to_hex(Bytes bytes) { return fmt::format("{:02x}", fmt::join(bytes, "")); }

std::string with_commas(uint64_t number) { return fmt::format("{}", fmt::group_digits(number)); }

std::string size_text(uint64_t bytes) {
    constexpr std::array units{"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    while (unit + 1 < units.size() && (bytes >> (10 * (unit + 1))) != 0) ++unit;
    const uint64_t scale = uint64_t{1} << (10 * unit);
    if (bytes % scale == 0) return fmt::format("{} {}", bytes / scale, units[unit]);
    return fmt::format("{:.1f} {}", static_cast<double>(bytes) / static_cast<double>(scale), units[unit]);
}

std::string counted(uint64_t number, std::string_view noun) {
    return fmt::format("{} {}{}", with_commas(number), noun, number == 1 ? "" : "s");
}

size_t columns_in(std::string_view text) {
    return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string printable(std::string_view text) {
    std::string safe;
    for (size_t i = 0; i < text.size(); ++i) {
        const auto byte = static_cast<uint8_t>(text[i]);
        const bool c1_control = byte == 0xc2 && i + 1 < text.size() && (text[i + 1] & 0xe0) == 0x80;
        if (c1_control) {
            safe += fmt::format("\\u{:04x}", static_cast<uint8_t>(text[++i]));
        } else if (const std::optional<unsigned> code =
                       byte >= 0xe0 ? disruptive_character(text.substr(i)) : std::nullopt) {
            safe += fmt::format("\\u{:04x}", *code);
            i += 2;
        } else if (byte < 0x20 || byte == 0x7f) {
            safe += fmt::format("\\x{:02x}", byte);
        } else {
            safe += text[i];
        }
    }
    return safe;
}

std::string suggestion(std::string_view typed, const std::vector<std::string>& candidates) {
    const std::string wanted = lower_case(typed);
    const std::string* closest = nullptr;
    size_t least = wanted.size() / 3 + 2;
    for (const std::string& candidate : candidates) {
        if (candidate.empty() || candidate.size() >= wanted.size() + least) continue;
        if (const size_t distance = edit_distance(wanted, lower_case(candidate)); distance < least) {
            least = distance;
            closest = &candidate;
        }
    }
    return closest != nullptr ? fmt::format("; did you mean {}?", *closest) : "";
}

}  // namespace cstrace
