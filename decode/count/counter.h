#pragma once

#include <array>
#include <map>
#include <tuple>
#include <vector>

#include "base/flat_map.h"
#include "decode/events.h"

namespace cstrace::decode {

// Adds up the events of one decoding job.
class Counter final : public PathListener {
public:
    void on_context(const Context& context) override;
    void on_run(const Block& block, bool taken) override {
        add_runs(block, taken, 1);
        add_instructions(block.instructions);
    }
    void on_target(const Block& from, const Location& to) override { add_jumps(from, to, 1); }
    void on_cycles(uint32_t elapsed, const Block* last_run) override;

    // For counts in bulk. Runs and jumps belong to no context and can be added at any later time, but instructions go
    // to the context of the last on_context().
    void add_runs(const Block& block, bool taken, uint64_t count) {
        if (block.id >= blocks_.size()) blocks_.resize(2 * (block.id + 1));
        blocks_[block.id].block = &block;
        blocks_[block.id].runs[taken ? 1 : 0] += count;
    }
    void add_jumps(const Block& from, const Location& to, uint64_t count);
    void add_instructions(uint64_t count) { *context_instructions_ += count; }

    // Moves all counts to blocks of the counter's own, so that the decoder's blocks may be destroyed. Copies of a block
    // at different load addresses become one.
    void detach_from_blocks();

    struct BlockCount {
        const Block* block = nullptr;    // null for an ID that this counter has not seen
        std::array<uint64_t, 2> runs{};  // not taken, taken
        uint64_t cycles = 0;
    };
    // A taken branch that has no fixed target, and where it went.
    struct Jump {
        const Block* from = nullptr;
        const Binary* to_binary = nullptr;
        uint64_t to = 0;

        uint64_t hash() const { return to + (uint64_t{from->id} << 24); }
        bool operator==(const Jump&) const = default;
    };

    // These two may give the same code more than once.
    template <typename Visit>
    void for_each_block(Visit visit) const {
        for (const BlockCount& count : blocks_) {
            if (count.block != nullptr) visit(count);
        }
        for (const auto& [key, detached] : detached_blocks_) visit(detached.count);
    }
    template <typename Visit>
    void for_each_jump(Visit visit) const {
        jumps_.for_each(visit);
        detached_jumps_.for_each(visit);
    }
    const std::map<std::pair<size_t, const Thread*>, uint64_t>& instructions() const { return instructions_; }

private:
    struct DetachedBlock {
        Block block;
        BlockCount count;
    };
    // The binary and address of the block and of its target, its size, and the kind of its last instruction.
    using BlockKey = std::tuple<const Binary*, uint64_t, const Binary*, uint64_t, uint32_t, disasm::Isa, disasm::Flow>;

    BlockCount& detached_count_of(const Block& block);

    std::map<BlockKey, DetachedBlock> detached_blocks_;
    FlatMap<Jump, uint64_t> detached_jumps_;
    LargeVector<BlockCount> blocks_;  // by ID
    FlatMap<Jump, uint64_t> jumps_;
    std::map<std::pair<size_t, const Thread*>, uint64_t> instructions_;  // by source and thread
    uint64_t* context_instructions_ = nullptr;
};

}  // namespace cstrace::decode
