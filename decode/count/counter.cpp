#include "decode/count/counter.h"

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

}  // namespace cstrace::decode
