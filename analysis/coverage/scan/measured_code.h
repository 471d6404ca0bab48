// The instructions of one function with their counts, and the decisions that they make. Nothing here needs DWARF.
#pragma once

#include <optional>
#include <vector>

#include "analysis/coverage/coverage.h"
#include "disasm/flow/function_graph.h"
#include "disasm/flow/jump_table.h"

namespace cstrace::analysis {

struct BinaryScan {
    const decode::Profile& whole;
    const decode::BinaryProfile& profile;
    const CoveredBinary& binary;
    uint32_t index;
    const CoverageOptions& options;
    disasm::Callees& callees;

    const disasm::Image& image() const { return *binary.image; }
    bool ran() const { return !profile.ranges.empty(); }
    std::span<const decode::EdgeCount> edges_from(uint64_t start, uint64_t end) const;
    // The runs of the instruction at `entry`, less those by the function's own loops.
    uint64_t calls_to(uint64_t entry) const;
};

// Whose calls ran a body that several functions share.
struct BodyShare {
    uint64_t own = 0;
    uint64_t others = 0;
    uint64_t unknown = 0;
};

struct CodeDecision {
    using Index = disasm::FunctionGraph::Index;

    Index index = 0;
    Index comparison = 0;  // the instruction that set the flags, or `index` if that is not known
    Decision decision;
    std::vector<std::optional<Index>> targets;  // for each outcome, if it jumps within the function
    const disasm::JumpTable* table = nullptr;
};

class MeasuredCode {
public:
    using Index = disasm::FunctionGraph::Index;

    MeasuredCode(const BinaryScan& scan, std::vector<disasm::Instruction> code, uint64_t entry, BodyShare share = {});

    const BinaryScan& scan() const { return scan_; }
    const disasm::FunctionGraph& graph() const { return graph_; }
    bool is_cleanup(Index index) const { return cleanup_[index]; }

    // Each counts only what is proven of this function, if it shares its body.
    Hits runs(Index index) const { return credit(runs_[index], index); }
    Hits runs_between(Index from, Index to) const;
    // The outcomes of a conditional select or compare, by its condition as encoded: failed, then held.
    std::array<Hits, 2> condition_hits(Index index) const;
    Hits credit(uint64_t count, Index index) const;

    // By address.
    std::vector<CodeDecision> decisions() const;

private:
    decode::BranchCount branch_counts(Index index) const;
    CodeDecision start_decision(Index index, DecisionKind kind) const;
    std::optional<CodeDecision> branch_at(Index index) const;
    std::optional<CodeDecision> condition_at(Index index) const;
    CodeDecision switch_of(const disasm::JumpTable& table) const;
    void add_observed_jumps();

    const BinaryScan& scan_;
    disasm::FunctionGraph graph_;
    std::vector<disasm::JumpTable> tables_;
    std::vector<uint64_t> runs_;
    std::vector<bool> cleanup_;
    BodyShare share_;
    bool may_loop_ = false;  // known only for a shared body
    Index first_branch_ = 0;
};

}  // namespace cstrace::analysis
