#include "decode/counter.h"

namespace cstrace::decode {

void Counter::on_context(const Context& context) {
    context_instructions_ = &instructions_[{context.source, context.thread}];
}

void Counter::on_cycles(uint32_t elapsed) {
    if (last_run_) blocks_[*last_run_].cycles += elapsed;
}

void Counter::add_jumps(const Block& from, const Location& to, uint64_t count) {
    jumps_[{&from, to.binary, to.address}] += count;
}

}  // namespace cstrace::decode
