#include "decode/count/counter.h"

#include <utility>

namespace cstrace::decode {

void Counter::on_context(const Context& context) {
    context_instructions_ = &instructions_[{context.source, context.thread}];
}

void Counter::on_cycles(uint32_t elapsed, const Block* last_run) {
    if (last_run == nullptr) return;
    add_runs(*last_run, false, 0);  // the run itself may belong to another job's piece
    blocks_[last_run->id].cycles += elapsed;
}

void Counter::add_jumps(const Block& from, const Location& to, uint64_t count) {
    jumps_[{&from, to.binary, to.address}] += count;
}

Counter::BlockCount& Counter::detached_count_of(const Block& block) {
    const BlockKey key{block.start.binary, block.start.address, block.target.binary, block.target.address,
                       block.size,         block.isa,           block.last.flow};
    DetachedBlock& detached = detached_blocks_.try_emplace(key, DetachedBlock{block}).first->second;
    detached.count.block = &detached.block;
    return detached.count;
}

void Counter::detach_from_blocks() {
    for (const auto& [block, runs, cycles] : std::exchange(blocks_, {})) {
        if (block == nullptr) continue;
        BlockCount& total = detached_count_of(*block);
        total.runs = {total.runs[0] + runs[0], total.runs[1] + runs[1]};
        total.cycles += cycles;
    }
    std::exchange(jumps_, {}).for_each([this](const Jump& jump, uint64_t count) {
        detached_jumps_[{detached_count_of(*jump.from).block, jump.to_binary, jump.to}] += count;
    });
}

}  // namespace cstrace::decode
