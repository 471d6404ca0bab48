#include "analysis/profile/annotation.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>

#include "analysis/names.h"
#include "analysis/profile/execution_counts.h"
#include "base/error.h"
#include "base/heaviest.h"

namespace cstrace::analysis {
namespace {

std::span<const decode::EdgeCount> edges_from(const decode::BinaryProfile& binary, uint64_t address) {
    return {std::ranges::lower_bound(binary.edges, address, {}, &decode::EdgeCount::from),
            std::ranges::upper_bound(binary.edges, address, {}, &decode::EdgeCount::from)};
}

Transfer caller_of(const decode::BinaryProfile& binary, const decode::EdgeCount& edge) {
    const disasm::Symbol* symbol = binary.image ? binary.image->symbol_at(edge.from) : nullptr;
    return {binary.path, binary.image.get(), symbol != nullptr ? symbol->address : edge.from, edge.count};
}

bool is_transfer(const decode::EdgeCount& edge) {
    return edge.flow == disasm::Flow::call || edge.flow == disasm::Flow::jump;
}

// One pass over the edges serves all the functions, of which a template can have thousands.
void add_callers(const decode::Profile& profile, std::vector<AnnotatedFunction>& functions) {
    std::multimap<std::pair<uint64_t, std::string_view>, AnnotatedFunction*> by_entry;
    for (AnnotatedFunction& each : functions) by_entry.insert({{each.function.address, each.binary.path}, &each});
    for (const decode::BinaryProfile& binary : profile.binaries) {
        for (const decode::EdgeCount& edge : binary.edges) {
            if (!is_transfer(edge)) continue;
            const bool stays_in_binary = edge.to_binary.empty();
            auto [entry, end] = by_entry.equal_range({edge.to, stays_in_binary ? binary.path : edge.to_binary});
            for (; entry != end; ++entry) {
                AnnotatedFunction& callee = *entry->second;
                if (stays_in_binary && &callee.binary != &binary) continue;
                const Transfer caller = caller_of(binary, edge);
                const bool is_loop = stays_in_binary && edge.flow == disasm::Flow::jump && caller.address == edge.to;
                if (!is_loop) callee.callers.push_back(caller);
            }
        }
    }
}

class Annotator {
public:
    Annotator(const decode::Profile& profile, const decode::BinaryProfile& binary, const ExecutionCounts& counts,
              const disasm::Symbol& symbol)
        : profile_(profile),
          binary_(binary),
          start_(symbol.address),
          end_(symbol.address + symbol.size),
          code_(disasm::instructions_in(*binary.image, start_, end_)),
          flow_(code_.size()) {
        for (size_t i = 0; i < code_.size(); ++i) flow_[i].count = counts.at(code_[i].address);
        for (size_t i = 0; i < code_.size(); ++i) link(i);
    }

    AnnotatedFunction annotate(const decode::FunctionCount& function) const {
        AnnotatedFunction result{.binary = binary_, .function = function, .loops = find_loops(flow_)};
        for (size_t i = 0; i < code_.size(); ++i) result.code.push_back(annotate_instruction(i));
        add_callees(result);
        return result;
    }

private:
    size_t index_of(uint64_t address) const {
        return std::ranges::lower_bound(code_, address, {}, &disasm::Instruction::address) - code_.begin();
    }
    bool stays_inside(const decode::EdgeCount& edge) const {
        return edge.flow == disasm::Flow::jump && edge.to_binary.empty() && edge.to >= start_ && edge.to < end_;
    }

    void link(size_t i) {
        FlowNode& node = flow_[i];
        node.conditional = code_[i].branch.conditional;
        uint64_t onward = node.count;
        for (const decode::EdgeCount& edge : edges_from(binary_, code_[i].address)) {
            if (edge.flow != disasm::Flow::call) onward -= std::min(onward, edge.count);
            if (stays_inside(edge) && index_of(edge.to) < code_.size()) {
                node.successors.push_back({index_of(edge.to), edge.count});
            }
        }
        if (i + 1 == code_.size()) return;
        onward = std::min(onward, flow_[i + 1].count);  // a call need not return
        if (onward != 0) node.successors.push_back({i + 1, onward});
    }

    Transfer target_of(const decode::EdgeCount& edge) const {
        if (edge.to_binary.empty()) return {binary_.path, binary_.image.get(), edge.to, edge.count};
        const auto other = std::ranges::find(profile_.binaries, edge.to_binary, &decode::BinaryProfile::path);
        return {edge.to_binary, other != profile_.binaries.end() ? other->image.get() : nullptr, edge.to, edge.count};
    }

    AnnotatedInstruction annotate_instruction(size_t i) const {
        const disasm::Instruction& instruction = code_[i];
        AnnotatedInstruction result{instruction, flow_[i].count};
        const auto branch =
            std::ranges::lower_bound(binary_.branches, instruction.address, {}, &decode::BranchCount::address);
        if (branch != binary_.branches.end() && branch->address == instruction.address) result.branch = &*branch;
        if (instruction.branch.indirect && instruction.branch.flow != disasm::Flow::function_return) {
            for (const decode::EdgeCount& edge : edges_from(binary_, instruction.address))
                result.targets.push_back(target_of(edge));
            keep_heaviest(result.targets, 0, [](const Transfer& target) { return target.count; });
        }
        return result;
    }

    void add_callees(AnnotatedFunction& result) const {
        auto edge = std::ranges::lower_bound(binary_.edges, start_, {}, &decode::EdgeCount::from);
        for (; edge != binary_.edges.end() && edge->from < end_; ++edge) {
            if (is_transfer(*edge) && !stays_inside(*edge)) result.callees.push_back(target_of(*edge));
        }
    }

    const decode::Profile& profile_;
    const decode::BinaryProfile& binary_;
    uint64_t start_;
    uint64_t end_;
    std::vector<disasm::Instruction> code_;
    std::vector<FlowNode> flow_;  // one node for each instruction
};

}  // namespace

std::vector<AnnotatedFunction> annotate(const decode::Profile& profile, const std::string& name) {
    std::vector<AnnotatedFunction> found;
    std::vector<std::string> others;
    for (const decode::BinaryProfile& binary : profile.binaries) {
        std::optional<ExecutionCounts> counts;
        for (const decode::FunctionCount& function : binary.functions) {
            if (!names_function(name, function.name)) {
                others.push_back(function.name);
                continue;
            }
            const disasm::Symbol* symbol = binary.image ? binary.image->symbol_at(function.address) : nullptr;
            if (symbol == nullptr) {
                fail(
                    "annotating {} needs the build of {} that was traced, with its symbols; say where it is with "
                    "--symfs",
                    name, binary.path);
            }
            if (!counts) counts.emplace(binary);
            found.push_back(Annotator(profile, binary, *counts, *symbol).annotate(function));
        }
    }
    if (found.empty()) fail_no_function(name, others);
    add_callers(profile, found);
    return found;
}

}  // namespace cstrace::analysis
