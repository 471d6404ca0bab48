#pragma once

#include <array>
#include <cstdint>

#include "capture/emulator/plugin/slot_writer.h"
#include "disasm/condition.h"

namespace cstrace::capture::qemu {

// Counts the outcomes of one thread's conditions, in its slot, where they outlive it.
class ConditionCounter {
public:
    explicit ConditionCounter(SlotWriter& writer) : writer_(writer), table_(writer.slot().conditions) {}

    // `key` is a ConditionKey, and `nzcv` the flags that its instruction finds.
    void count(uint64_t key, unsigned nzcv) {
        const unsigned held = truth_tables[ConditionKey::condition(key)] >> nzcv & 1;
        size_t at = key * 0x9e3779b97f4a7c15 >> (64 - index_bits);
        for (; index_[at] != 0; at = (at + 1) % index_.size()) {
            ConditionTable::Entry& entry = table_.entries[index_[at] - 1];
            if (entry.key != key) continue;
            ++entry.outcomes[held];
            return;
        }
        add(key, held, at);
    }

    // Waits while the recorder takes the counts so far.
    void hand_over() {
        if (size_ == 0) return;
        writer_.post({.kind = Message::Kind::conditions_full});
        writer_.wait_until_taken();
        table_.size = size_ = 0;
        index_ = {};
    }

private:
    static constexpr unsigned index_bits = 14;
    static_assert(size_t{1} << index_bits >= 2 * ConditionTable::capacity);

    // By condition: bit NZCV is set if it holds with those flags.
    static constexpr auto truth_tables = [] {
        std::array<uint16_t, 16> tables{};
        for (unsigned i = 0; i < 256; ++i) {
            if (disasm::a64::holds(static_cast<disasm::a64::Condition>(i / 16), i % 16)) tables[i / 16] |= 1 << i % 16;
        }
        return tables;
    }();

    [[gnu::noinline]] void add(uint64_t key, unsigned held, size_t at) {
        table_.entries[size_] = {key, {1 - held, held}};
        table_.size = index_[at] = ++size_;
        if (size_ == ConditionTable::capacity) hand_over();
    }

    SlotWriter& writer_;
    ConditionTable& table_;
    uint16_t size_ = 0;
    std::array<uint16_t, size_t{1} << index_bits> index_{};  // a hash table of places in `table_`, counted from 1
};

}  // namespace cstrace::capture::qemu
