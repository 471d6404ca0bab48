#include "capture/emulator/plugin/block_table.h"

#include <algorithm>

#include "capture/emulator/plugin/channel.h"
#include "disasm/branch.h"

namespace cstrace::capture::qemu {
namespace {

void describe_exit(Block& block) {
    using Kind = Checkpoint::Kind;
    const uint32_t word = block.last_word;
    const disasm::Branch branch = disasm::a64::classify(word, block.end - 4);
    Kind kind = branch.conditional ? Kind::conditional : Kind::jump;
    if (branch.indirect) {
        block.exit = Block::Exit::indirect;
    } else if (branch.conditional && branch.target == block.end) {
        block.exit = Block::Exit::to_next;
    } else if (branch.is_branch() || branch.flow == disasm::Flow::barrier) {
        block.exit = Block::Exit::direct;
        block.if_taken = branch.is_branch() ? branch.target : block.end;
        if (branch.conditional) block.if_not_taken = block.end;
    } else if ((word & 0xffe0001f) == 0xd4000001) {  // SVC
        block.exit = Block::Exit::system_call;
        kind = Kind::system_call;
    } else if (word >> 16 == 0 || word >> 24 == 0xd4) {  // UDF, BRK and their kin
        kind = Kind::trap;
    } else {
        kind = may_fault(word) ? Kind::access : Kind::other;
    }
    block.last_checkpoint = Checkpoint::word(kind, block.end - 4);
}

}  // namespace

Block& BlockTable::block_for(uint64_t start, std::span<const uint32_t> words) {
    const uint64_t end = start + words.size_bytes();
    const uint64_t first_stop = start + 4 * (std::find_if(words.begin(), words.end() - 1, may_fault) - words.begin());
    const auto [entry, is_new] = blocks_.try_emplace({start, end, first_stop, words.back()});
    if (!is_new) return *entry->second;

    Block& block = *(entry->second = &storage_.emplace_back());
    block.start = start;
    block.end = end;
    block.last_word = words.back();
    block.is_handler = handlers_.contains(start);
    describe_exit(block);
    block.first_checkpoint =
        first_stop == end - 4 ? block.last_checkpoint : Checkpoint::word(Checkpoint::Kind::access, first_stop);
    return block;
}

void BlockTable::add_handler(uint64_t address) {
    if (!handlers_.insert(address).second) return;
    for (auto each = blocks_.lower_bound({address}); each != blocks_.end() && each->first[0] == address; ++each) {
        each->second->is_handler = true;
    }
}

}  // namespace cstrace::capture::qemu
