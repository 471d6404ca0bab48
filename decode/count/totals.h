// Sorts a profile's lists and adds up the entries that are about the same thing.
#pragma once

#include "decode/profile.h"

namespace cstrace::decode {

void total_up(std::vector<RangeCount>& ranges);
void total_up(std::vector<BranchCount>& branches);
void total_up(std::vector<ConditionCount>& conditions);
void total_up(std::vector<EdgeCount>& edges);
void total_up(std::vector<FunctionCount>& functions);
void total_up(std::vector<SourceCount>& sources);
void total_up(std::vector<ThreadCount>& threads);

}  // namespace cstrace::decode
