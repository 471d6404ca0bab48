#pragma once

#include <string>
#include <string_view>

namespace cstrace {

// Colours text for a terminal, or leaves it alone. Pad text before colouring it.
class Style {
public:
    explicit Style(bool colour) : colour_(colour) {}

    std::string heading(std::string_view text) const { return paint("1", text); }
    std::string faint(std::string_view text) const { return paint("2", text); }
    std::string problem(std::string_view text) const { return paint("1;31", text); }
    std::string taken(std::string_view text) const { return paint("32", text); }
    std::string event(std::string_view text) const { return paint("33", text); }
    std::string source(std::string_view text) const { return paint("35", text); }
    std::string name(std::string_view text) const { return paint("36", text); }

private:
    std::string paint(std::string_view code, std::string_view text) const {
        if (!colour_) return std::string(text);
        return std::string("\x1b[").append(code).append("m").append(text).append("\x1b[0m");
    }

    bool colour_;
};

}  // namespace cstrace
