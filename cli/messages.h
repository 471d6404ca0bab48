// Everything that goes to standard error. Control characters other than newlines are escaped.
#pragma once

#include <string_view>

namespace cstrace::cli {

void report_note(std::string_view message);
void report_warning(std::string_view message);
void report_error(std::string_view message);

}  // namespace cstrace::cli
