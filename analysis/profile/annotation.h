// The counts of each instruction, branch and loop of a function.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analysis/profile/loops.h"
#include "decode/profile.h"
#include "disasm/instructions.h"

namespace cstrace::analysis {

// The other end of some taken branches.
struct Transfer {
    std::string_view binary;               // a path, or empty if the trace does not tell
    const disasm::Image* image = nullptr;  // null if there is no copy of the code
    uint64_t address = 0;                  // 0 if unknown
    uint64_t count = 0;
};

struct AnnotatedInstruction {
    disasm::Instruction instruction;
    uint64_t count = 0;
    const decode::BranchCount* branch = nullptr;  // if it is a conditional branch that ran
    std::vector<Transfer> targets;                // of an indirect jump or call, heaviest first
};

// Points into the profile that it was made from.
struct AnnotatedFunction {
    const decode::BinaryProfile& binary;
    const decode::FunctionCount& function;
    std::vector<AnnotatedInstruction> code;
    std::vector<Loop> loops;        // their heads are indices into `code`
    std::vector<Transfer> callers;  // one for each call site, with the address of the function around it
    std::vector<Transfer> callees;  // one for each call site and target
};

// Each function that `name` means. Throws if none ran, or if its binary is absent.
std::vector<AnnotatedFunction> annotate(const decode::Profile& profile, const std::string& name);

}  // namespace cstrace::analysis
