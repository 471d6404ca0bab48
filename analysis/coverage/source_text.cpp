#include "analysis/coverage/source_text.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace cstrace::analysis {
namespace {

bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

enum class Literals : uint8_t { blanked, kept };

// `in_comment` carries a block comment from one line to the next.
std::string without_comments(std::string_view line, bool& in_comment, Literals literals) {
    std::string code(line.size(), ' ');
    char quote = 0;
    for (size_t at = 0; at < line.size(); ++at) {
        const std::string_view rest = line.substr(at);
        if (in_comment) {
            in_comment = !rest.starts_with("*/");
            at += in_comment ? 0 : 1;
        } else if (quote != 0) {
            if (rest[0] == quote) quote = 0;
            if (quote == 0 || literals == Literals::kept) code[at] = rest[0];
            if (rest[0] == '\\' && ++at < line.size() && literals == Literals::kept) code[at] = line[at];
        } else if (rest.starts_with("//")) {
            break;
        } else if (rest.starts_with("/*")) {
            in_comment = true;
            ++at;
        } else {
            const bool separates_digits = at != 0 && std::isdigit(static_cast<unsigned char>(line[at - 1])) != 0;
            if (rest[0] == '"' || (rest[0] == '\'' && !separates_digits)) quote = rest[0];
            code[at] = rest[0];
        }
    }
    return code;
}

// A word, "::", or one character. Empty at the end.
std::string_view take_token(std::string_view& code) {
    code.remove_prefix(std::min(code.size(), code.find_first_not_of(" \t\f")));
    const size_t word = std::ranges::find_if_not(code, is_word_character) - code.begin();
    const std::string_view token = code.substr(0, word != 0 ? word : code.starts_with("::") ? 2 : 1);
    code.remove_prefix(token.size());
    return token;
}

}  // namespace

std::string essence_of(std::string_view line) {
    bool in_comment = false;
    std::string code = without_comments(line, in_comment, Literals::kept);
    std::erase_if(code, [](char c) { return c == ' ' || c == '\t' || c == '{' || c == '}'; });
    return code;
}

// Reads the tokens of one line after another.
class SourceText::Outliner {
public:
    void read(Line& line, uint32_t number) {
        line.depth = line.least_depth = blocks_.size() - 1;
        line.controller = blocks_.back().controller;
        line.follows_goto_label = blocks_.back().has_goto_label;
        if (trim(line.code).empty()) return;
        line.kind = kind_of(line.code);
        if (position_ != Position::between) line.controller = blocks_.back().statement;
        for (std::string_view rest = line.code, token; !(token = take_token(rest)).empty();) {
            read_token(token, trim(rest), line, number);
            line.least_depth = std::min<uint32_t>(line.least_depth, blocks_.size() - 1);
        }
    }

private:
    enum class Position : uint8_t { between, in_label, in_condition, before_body, in_statement };
    struct Block {
        uint32_t controller = 0;
        uint32_t statement = 0;  // where the latest started; an `else` belongs to its `if`
        int parentheses = 0;
        bool has_goto_label = false;
    };

    LineKind kind_of(std::string_view code) const {
        if (code.find_first_not_of(" \t{};") == std::string_view::npos) return LineKind::braces;
        const std::string_view first = take_token(code);
        if (first == "}" || first == "else") return LineKind::continuation;
        if (position_ == Position::before_body) return LineKind::body;
        return position_ == Position::between ? LineKind::statement : LineKind::continuation;
    }

    void start_statement(std::string_view token, std::string_view rest, Line& line, uint32_t number) {
        if (position_ == Position::between && token != "else") blocks_.back().statement = number;
        const bool is_case = token == "case" || token == "default";
        if (is_case || (rest.starts_with(':') && !rest.starts_with("::"))) {
            line.has_label = true;
            if (!is_case) line.follows_goto_label = blocks_.back().has_goto_label = true;
            position_ = Position::in_label;
        } else if (token == "if" || token == "for" || token == "while" || token == "switch") {
            position_ = Position::in_condition;
        } else {
            position_ = token == "else" || token == "do" ? Position::before_body : Position::in_statement;
        }
    }

    void read_token(std::string_view token, std::string_view rest, Line& line, uint32_t number) {
        if (token == "{") {
            blocks_.push_back({position_ == Position::between ? blocks_.back().controller : blocks_.back().statement});
            position_ = Position::between;
        } else if (token == "}") {
            if (blocks_.size() > 1) blocks_.pop_back();
            position_ = blocks_.back().parentheses == 0 ? Position::between : Position::in_statement;
        } else if (token == "(") {
            if (position_ == Position::between || position_ == Position::before_body)
                start_statement(token, "", line, number);
            ++blocks_.back().parentheses;
        } else if (blocks_.back().parentheses > 0) {
            if (token == ")" && --blocks_.back().parentheses == 0 && position_ == Position::in_condition)
                position_ = Position::before_body;
        } else if (token == ";" || (token == ":" && position_ == Position::in_label)) {
            position_ = Position::between;
        } else if (position_ == Position::between || position_ == Position::before_body) {
            start_statement(token, rest, line, number);
        }
    }

    std::vector<Block> blocks_{1};
    Position position_ = Position::between;
};

SourceText::SourceText(std::span<const std::string> lines) : lines_(lines.size() + 1) {
    Outliner outliner;
    bool in_comment = false;
    bool in_directive = false;
    for (uint32_t number = 1; number <= lines.size(); ++number) {
        const std::string& text = lines[number - 1];
        Line& line = lines_[number];
        line.code = without_comments(text, in_comment, Literals::blanked);
        if (in_directive || trim(line.code).starts_with('#')) {
            in_directive = text.ends_with('\\');
            line.code.clear();
        }
        outliner.read(line, number);
        if (line.kind != LineKind::statement && line.kind != LineKind::body) continue;
        const std::string essence =
            essence_of(std::string_view(text).substr(line.has_label ? line.code.rfind(':') + 1 : 0));
        if (essence.empty()) continue;
        std::vector<uint32_t>& twins = by_essence_[essence];
        twins.push_back(number);
        line.twins = &twins;
    }
}

char SourceText::character(uint32_t line, uint32_t column) const {
    return column >= 1 && column <= code(line).size() ? code(line)[column - 1] : '\0';
}

bool SourceText::has_word(uint32_t line, std::string_view word) const {
    for (std::string_view rest = code(line), token; !(token = take_token(rest)).empty();) {
        if (token == word) return true;
    }
    return false;
}

bool SourceText::dominates(uint32_t line, uint32_t later) const {
    if (kind(line) != LineKind::statement || depth(line) == 0 || later <= line || later >= lines_.size()) return false;
    for (uint32_t number = line; number <= later; ++number) {
        if (at(number).least_depth < depth(line) || (number != line && at(number).has_label)) return false;
    }
    return true;
}

std::span<const uint32_t> SourceText::twins(uint32_t line) const {
    return at(line).twins != nullptr ? std::span(*at(line).twins) : std::span<const uint32_t>();
}

}  // namespace cstrace::analysis
