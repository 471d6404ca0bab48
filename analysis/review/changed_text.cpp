#include "analysis/review/changed_text.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>

#include "base/text.h"

namespace cstrace::analysis {
namespace {

std::string_view before_comment(std::string_view line) {
    return trim(line.substr(0, std::min(line.find("//"), line.find("/*"))));
}

// The last line of the function whose head starts at `head`, if that is one and all of it was added.
std::optional<uint32_t> end_of_added_function(const DiffFile& file, uint32_t head) {
    constexpr size_t longest_head = 2000;
    std::string before_body;
    ptrdiff_t depth = 0;
    for (auto line = file.added.find(head); line != file.added.end(); line = file.added.find(line->first + 1)) {
        const std::string_view code = before_comment(line->second);
        if (line->second.find("_EXCL_") != std::string::npos || code.ends_with('\\')) return std::nullopt;
        if (depth == 0) {
            before_body += code.substr(0, code.find('{'));
            if (before_body.find(';') != std::string::npos || before_body.size() > longest_head) return std::nullopt;
            if (code.find('{') == std::string_view::npos) continue;
            // What the compiler can evaluate itself needs no code.
            const bool is_constant = before_body.find("constexpr") != std::string::npos ||
                                     before_body.find("consteval") != std::string::npos;
            if (is_constant || before_body.find(')') == std::string::npos) return std::nullopt;
        }
        depth += std::ranges::count(code, '{') - std::ranges::count(code, '}');
        if (depth <= 0) return code.ends_with('}') ? std::optional(line->first) : std::nullopt;
    }
    return std::nullopt;
}

bool joins_operands(std::string_view line, std::string_view next) {
    return std::ranges::any_of(std::array{"&&", "||"}, [&](const char* sign) {
        return before_comment(line).ends_with(sign) || trim(next).starts_with(sign);
    });
}

}  // namespace

bool may_add_code(const DiffFile& file) {
    return std::ranges::any_of(file.added, [](const auto& added) {
        std::string_view line = trim(added.second);
        const bool continues_comment =
            line == "*" || ((line.starts_with("* ") || line.starts_with("*/")) && !line.ends_with(';'));
        if (line.starts_with("/*") || continues_comment) {
            const size_t end = line.find("*/");
            line = end == std::string_view::npos ? "" : trim(line.substr(end + 2));
        }
        return !line.empty() && !line.starts_with("//");
    });
}

std::vector<LineRun> added_functions(const DiffFile& file) {
    std::vector<LineRun> functions;
    for (const auto& [number, text] : file.added) {
        if (text.empty() || std::isalpha(static_cast<unsigned char>(text.front())) == 0) continue;
        if (!functions.empty() && number <= functions.back().last) continue;
        if (const std::optional<uint32_t> last = end_of_added_function(file, number))
            functions.push_back({number, *last});
    }
    return functions;
}

LineRun condition_around(const std::vector<std::string>& text, uint32_t line) {
    LineRun run{line, line};
    if (line > text.size()) return run;
    while (run.first > 1 && joins_operands(text[run.first - 2], text[run.first - 1])) --run.first;
    while (run.last < text.size() && joins_operands(text[run.last - 1], text[run.last])) ++run.last;
    return run;
}

}  // namespace cstrace::analysis
