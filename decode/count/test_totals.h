#pragma once

#include <vector>

#include "decode/profile.h"

namespace cstrace::decode {

// Sorts the lists of `test`, and joins the spans that touch or overlap.
void total_up(TestReach& test);
// Sorts tests by name, and makes one of those that share a name. Each must already be in order itself.
void total_up(std::vector<TestReach>& tests);

}  // namespace cstrace::decode
