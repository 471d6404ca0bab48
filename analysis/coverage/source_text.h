// The outline of a C or C++ source file: where its statements and blocks start. Optimised line tables are ambiguous,
// and the outline tells which readings of them the source allows. It comes from tokens alone, without expanding macros.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cstrace::analysis {

// `line` without its comments, white space and braces, which reformatting changes.
std::string essence_of(std::string_view line);

class SourceText {
public:
    enum class LineKind : uint8_t {
        unknown,       // blank, or beyond the text
        braces,        // nothing else
        statement,     // starts one, in a list of statements
        body,          // starts what an `if`, `else` or loop on an earlier line controls
        continuation,  // of a statement that started on an earlier line
    };

    explicit SourceText(std::span<const std::string> lines);

    // Lines and columns count from 1.
    LineKind kind(uint32_t line) const { return at(line).kind; }
    // With comments, directives and the insides of literals blanked out, so that columns hold.
    std::string_view code(uint32_t line) const { return at(line).code; }
    char character(uint32_t line, uint32_t column) const;
    bool has_word(uint32_t line, std::string_view word) const;
    // The number of blocks and controlled statements around the line's start.
    uint32_t depth(uint32_t line) const { return at(line).depth + (kind(line) == LineKind::body ? 1 : 0); }
    // The first line of the statement that controls this one: its `if`, loop, `switch` or function.
    uint32_t controller(uint32_t line) const { return at(line).controller; }
    // Whether a `goto` label comes between the line and the start of its block.
    bool follows_goto_label(uint32_t line) const { return at(line).follows_goto_label; }
    // Whether the source can reach `later` only through `line`.
    bool dominates(uint32_t line, uint32_t later) const;
    // The lines with the same code as this one, itself included, in order.
    std::span<const uint32_t> twins(uint32_t line) const;

private:
    class Outliner;
    struct Line {
        std::string code;
        LineKind kind = LineKind::unknown;
        uint32_t depth = 0;
        uint32_t least_depth = 0;
        uint32_t controller = 0;
        bool has_label = false;
        bool follows_goto_label = false;
        const std::vector<uint32_t>* twins = nullptr;
    };

    const Line& at(uint32_t line) const { return lines_[line < lines_.size() ? line : 0]; }

    std::vector<Line> lines_;  // the first stands for all that are not there
    std::map<std::string, std::vector<uint32_t>> by_essence_;
};

}  // namespace cstrace::analysis
