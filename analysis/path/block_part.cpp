#include "analysis/path/block_part.h"

#include "analysis/path/block_cache.h"

namespace cstrace::analysis {

uint32_t size_of_first(const decode::Block& block, uint64_t instructions) {
    if (block.isa != disasm::Isa::t32) return 4 * instructions;
    const Bytes code = block.start.binary->image->code_at(block.start.address);
    uint32_t size = 0;
    for (; instructions > 0 && size + 2 <= code.size(); --instructions) {
        size += disasm::t32_size(load<uint16_t>(&code[size]));
    }
    return size;
}

decode::Block part_of(const decode::Block& block, uint64_t begin, uint64_t end) {
    decode::Block part = block;
    part.id = partial_block;
    part.start.address += size_of_first(block, begin);
    part.size = size_of_first(block, end) - size_of_first(block, begin);
    part.instructions = end - begin;
    if (end < block.instructions) {
        part.last = {};
        part.last_size = size_of_first(block, end) - size_of_first(block, end - 1);
    }
    return part;
}

}  // namespace cstrace::analysis
