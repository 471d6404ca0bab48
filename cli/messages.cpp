#include "cli/messages.h"

#include <fmt/format.h>

#include "base/text.h"

namespace cstrace::cli {
namespace {

void report_lines(std::string_view level, std::string_view message) {
    std::vector<std::string> lines = split(message, '\n');
    for (std::string& line : lines) line = printable(line);
    // Not fmt::print, which throws if standard error is gone.
    std::fputs(fmt::format("cstrace: {}{}\n", level, join(lines, "\n  ")).c_str(), stderr);
}

}  // namespace

void report_note(std::string_view message) { report_lines("", message); }
void report_warning(std::string_view message) { report_lines("warning: ", message); }
void report_error(std::string_view message) { report_lines("error: ", message); }

}  // namespace cstrace::cli
