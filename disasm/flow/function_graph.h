// The flow of control within one function, instruction by instruction.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "disasm/instructions.h"

namespace cstrace::disasm {

// What the calls of one image lead to.
class Callees {
public:
    explicit Callees(const Image& image) : image_(image) {}

    // The mangled name, without "@plt". Empty unless `call` is a direct call to a symbol.
    std::string_view name_of(const Instruction& call) const;
    // True for the C and C++ libraries' own, such as abort(), and for a function of this image with no way out.
    bool never_returns(const Instruction& call);

private:
    const Image& image_;
    std::unordered_map<uint64_t, bool> never_returns_;
};

class FunctionGraph {
public:
    using Index = uint32_t;  // into code()

    // `code` is by address, and may have gaps, as between a function and its cold part.
    FunctionGraph(std::vector<Instruction> code, Callees& callees);

    const std::vector<Instruction>& code() const { return code_; }
    const Instruction& operator[](Index index) const { return code_[index]; }
    Index size() const { return code_.size(); }
    // Of the instruction that starts at `address`.
    std::optional<Index> index_at(uint64_t address) const;

    // Whether the next instruction can follow this one.
    bool falls_through(Index index) const { return nodes_[index].falls_through; }
    bool is_fallen_into(Index index) const { return index != 0 && falls_through(index - 1); }
    // Only jumps within the function.
    std::span<const Index> jumps_from(Index index) const { return nodes_[index].targets; }
    std::span<const Index> jumps_to(Index index) const { return nodes_[index].sources; }
    // For the targets of an indirect jump, once they are known.
    void add_jump(Index from, Index to);

    template <typename Visit>
    void for_each_successor(Index index, Visit visit) const {
        if (falls_through(index)) visit(index + 1);
        for (const Index target : jumps_from(index)) visit(target);
    }
    template <typename Visit>
    void for_each_predecessor(Index index, Visit visit) const {
        if (is_fallen_into(index)) visit(index - 1);
        for (const Index source : jumps_to(index)) visit(source);
    }

    struct Found {
        std::vector<Index> nearest;
        bool reaches_entry = false;  // some path has no such instruction
    };
    // On each path that leads to `index`, the last instruction before it that is `wanted`.
    Found search_back(Index index, const std::function<bool(const Instruction&)>& wanted) const;
    bool has_loop() const;

private:
    struct Node {
        bool falls_through = false;
        std::vector<Index> targets;
        std::vector<Index> sources;
    };

    std::vector<Instruction> code_;
    std::vector<Node> nodes_;
};

// Marks the instructions that run only while an exception passes through: the landing pads that destroy objects and
// choose among handlers. The body of a `catch` is not among them.
std::vector<bool> find_cleanup(const FunctionGraph& graph, FunctionGraph::Index entry, const Callees& callees);

}  // namespace cstrace::disasm
