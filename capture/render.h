// What `doctor` and `stat` print.
#pragma once

#include <string>
#include <vector>

#include "capture/checks.h"
#include "capture/pmu/counting.h"

namespace cstrace::capture {

std::string render_text(const std::vector<Check>& checks, bool colour);
std::string render_json(const std::vector<Check>& checks);

std::string render_text(const std::vector<PmuEvent>& events);
std::string render_json(const std::vector<PmuEvent>& events);

std::string render_text(const CountResult& result);
std::string render_json(const CountResult& result);

}  // namespace cstrace::capture
