// How reports spell instruction sets and kinds of branch. Scripts and stored files rely on these names.
#pragma once

#include <array>
#include <string_view>

#include "disasm/branch.h"

namespace cstrace::disasm {

// Both lists are in the order of their enumerations.
constexpr std::array<std::string_view, 3> isa_names{"a64", "a32", "t32"};
constexpr std::array<std::string_view, 7> flow_names{"none",    "jump", "call", "return", "exception-return",
                                                     "barrier", "wait"};

constexpr std::string_view name_of(Isa isa) { return isa_names[static_cast<size_t>(isa)]; }
constexpr std::string_view name_of(Flow flow) { return flow_names[static_cast<size_t>(flow)]; }

}  // namespace cstrace::disasm
