// Writes ETMv4 instruction trace packets for A64 code, as a trace unit without speculation would.
//
// It knows packets, not programs: the caller decides what to say and in which order. A stream starts with
// async(), trace_info(), trace_on() and address_with_context().
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

namespace cstrace::etm {

// The ID registers of a trace unit that writes these packets: ETMv4.4, so that decoders take RETAA for a branch, with
// 32-bit context IDs and VMIDs, 64-bit timestamps, no commit field in cycle counts, and no atom for WFI or WFE.
constexpr uint32_t trcidr0 = 0x28000ea1, trcidr1 = 0x4100f442, trcidr2 = 0x00001088, trcidr8 = 0;
// Bits of TRCCONFIGR.
constexpr uint32_t config_cycles = 1 << 4, config_context_id = 1 << 6, config_vmid = 1 << 7,
                   config_timestamps = 1 << 11;

// Linux has a trace unit synchronise after this many bytes.
constexpr size_t sync_period = 4096;

enum class Exception : uint8_t {
    call = 2,
    trap = 3,
    system_error = 4,
    instruction_debug = 6,
    data_debug = 7,
    alignment = 10,
    instruction_fault = 11,
    data_fault = 12,
    irq = 14,
    fiq = 15,
};

// AArch64 and non-secure. The IDs are 32 bits wide, which TRCIDR2 must confirm.
struct Context {
    uint8_t exception_level = 0;
    std::optional<uint32_t> context_id;
    std::optional<uint32_t> vmid;
};

// Storage for packets that grows as needed.
class GrowingBuffer {
public:
    // Appends the low `size` bytes of `word`.
    void put(uint64_t word, size_t size) {
        for (size_t i = 0; i < size; ++i) bytes_.push_back(static_cast<uint8_t>(word >> (8 * i)));
    }
    std::span<const uint8_t> bytes() const { return bytes_; }
    void clear() { bytes_.clear(); }

private:
    std::vector<uint8_t> bytes_;
};

// Storage that holds no pointer, so that it can live in shared memory. Its owner empties it before it is full.
template <size_t Capacity>
class FixedBuffer {
public:
    void put(uint64_t word, size_t size) {
        const size_t at = size_;
        std::memcpy(bytes_.data() + at, &word, sizeof word);
        size_ = at + size;
    }
    std::span<const uint8_t> bytes() const { return {bytes_.data(), size_}; }
    void clear() { size_ = 0; }

private:
    size_t size_ = 0;
    std::array<uint8_t, Capacity + sizeof(uint64_t)> bytes_;
};

struct AtomPacket {
    uint8_t header;
    uint8_t atoms;
};

// The packet of formats 1 to 5 that takes the most of `count` atoms. The oldest is bit 0, and a set bit is E.
constexpr AtomPacket short_atom_packet(unsigned atoms, unsigned count) {
    constexpr std::array<std::array<uint8_t, 2>, 4> format5{{{0x1e, 0xf5}, {0x00, 0xd5}, {0x0a, 0xd6}, {0x15, 0xd7}}};
    constexpr std::array<std::array<uint8_t, 2>, 4> format4{{{0xe, 0xdc}, {0x0, 0xdd}, {0xa, 0xde}, {0x5, 0xdf}}};
    for (const auto& [pattern, header] : format5) {
        if (count >= 5 && (atoms & 31) == pattern) return {header, 5};
    }
    for (const auto& [pattern, header] : format4) {
        if (count >= 4 && (atoms & 15) == pattern) return {header, 4};
    }
    if (count >= 3) return {static_cast<uint8_t>(0xf8 | (atoms & 7)), 3};
    if (count == 2) return {static_cast<uint8_t>(0xd8 | (atoms & 3)), 2};
    return {static_cast<uint8_t>(0xf6 | (atoms & 1)), 1};
}

// By the number of atoms, up to five, and then by their values.
inline constexpr auto short_atom_packets = [] {
    std::array<std::array<AtomPacket, 32>, 6> table{};
    for (unsigned count = 1; count < 6; ++count) {
        for (unsigned atoms = 0; atoms < 32; ++atoms) table[count][atoms] = short_atom_packet(atoms, count);
    }
    return table;
}();

template <typename Buffer = GrowingBuffer>
class Encoder {
public:
    // No call adds more bytes than this, the atoms that it flushes included.
    static constexpr size_t most_per_call = 48;

    // The packets since the last clear(). Atoms wait for their neighbours: call flush_atoms() first to have them all.
    std::span<const uint8_t> bytes() const { return buffer_.bytes(); }
    // Empties the buffer. The stream goes on, with its address history and waiting atoms.
    void clear() { buffer_.clear(); }

    void async() {
        put(0, 8);
        put(0x80000000, 4);
    }

    // Makes a decoder forget earlier addresses, context and time. A threshold turns cycle counting on.
    void trace_info(std::optional<uint32_t> cycle_threshold = {}) {
        put(cycle_threshold ? 0x010901 : 0x000101, 3);
        if (cycle_threshold) put_varint(*cycle_threshold);
        cycle_threshold_ = cycle_threshold.value_or(0);
        history_ = {};
        known_addresses_ = 0;
        has_context_ = has_time_ = false;
    }

    void trace_on() { put(0x04, 1); }
    void exception_return() { put(0x07, 1); }
    void overflow() { put(0x0500, 2); }

    // One branch or barrier: E if it was taken, N if not.
    void atom(bool taken) {
        atoms_ |= uint64_t{taken} << atom_count_;
        if (++atom_count_ == 60) flush_atoms();
    }

    void flush_atoms() {
        uint64_t atoms = atoms_;
        for (unsigned left = atom_count_; left > 0;) {
            AtomPacket packet = short_atom_packets[std::min(left, 5U)][atoms & 31];
            if ((atoms & 7) == 7 && left > 3) {  // format 6: 3 to 23 Es, and one atom more
                const unsigned run = std::min({static_cast<unsigned>(std::countr_one(atoms)), left - 1, 23U});
                packet = {static_cast<uint8_t>(((atoms >> run & 1) != 0 ? 0xc0 : 0xe0) | (run - 3)),
                          static_cast<uint8_t>(run + 1)};
            }
            buffer_.put(packet.header, 1);
            atoms >>= packet.atoms;
            left -= packet.atoms;
        }
        atoms_ = 0;
        atom_count_ = 0;
    }

    // In the shortest form that the last three addresses allow.
    void address(uint64_t address) {
        flush_atoms();
        const uint64_t changed = known_addresses_ > 0 ? address ^ history_[0] : ~uint64_t{0};
        const uint64_t low = low_bits(address);
        if (changed == 0) {
            buffer_.put(0x90, 1);
        } else if (address == history_[1] && known_addresses_ > 1) {
            buffer_.put(0x91, 1);
        } else if (address == history_[2] && known_addresses_ > 2) {
            buffer_.put(0x92, 1);
        } else if (changed >> 9 == 0) {
            buffer_.put(0x95 | low << 8, 2);
        } else if (changed >> 17 == 0) {
            buffer_.put(0x8095 | (address >> 2 & 0x7f) << 8 | (address >> 9 & 0xff) << 16, 3);
        } else if (changed >> 32 == 0 && has_context_) {  // until a context says AArch64, the upper half is not kept
            buffer_.put(0x9a | low << 8, 5);
        } else {
            buffer_.put(0x9d, 1);
            buffer_.put(low, 8);
        }
        remember(address);
    }

    void address_with_context(uint64_t address, const Context& context) {
        put(0x85, 1);
        put(low_bits(address), 8);
        remember(address);
        put_context(context);
    }

    void context(const Context& context) {
        put(0x81, 1);
        put_context(context);
    }

    // Everything before `preferred_return` ran. With `is_branch_target`, that address also stands for the address
    // packet that the last atom's indirect branch would need.
    void exception(Exception type, uint64_t preferred_return, bool is_branch_target = false) {
        put(0x06 | (static_cast<unsigned>(type) << 1 | (is_branch_target ? 0x40 : 0x01)) << 8, 2);
        address(preferred_return);
    }

    // Sends only the low groups of seven bits that have changed.
    void timestamp(uint64_t ticks, std::optional<uint32_t> cycles = {}) {
        put(cycles ? 0x03 : 0x02, 1);
        uint64_t changed = has_time_ ? ticks ^ time_ : ~uint64_t{0};
        time_ = ticks;
        has_time_ = true;
        int group = 0;
        for (; group < 8 && changed > 0x7f; ++group, changed >>= 7, ticks >>= 7) put(0x80 | (ticks & 0x7f), 1);
        put(group == 8 ? ticks : ticks & 0x7f, 1);
        if (cycles) put_varint(*cycles);
    }

    // `cycles` is at least the threshold, and less than 2^20 above it.
    void cycle_count(uint32_t cycles) {
        const uint32_t excess = cycles - cycle_threshold_;
        if (excess < 4) {
            put(0x10 | excess, 1);
        } else if (excess < 16) {
            put(0xf00d | excess << 8, 2);  // the form that commits nothing
        } else {
            put(0x0e, 1);
            put_varint(excess);
        }
    }

private:
    // As in a long address packet, whose first two bytes hold seven bits each.
    static uint64_t low_bits(uint64_t address) {
        return (address >> 2 & 0x7f) | (address >> 9 & 0x7f) << 8 | (address & ~uint64_t{0xffff});
    }

    void put(uint64_t word, size_t size) {
        flush_atoms();
        buffer_.put(word, size);
    }

    void put_varint(uint32_t value) {
        for (; value > 0x7f; value >>= 7) put(0x80 | (value & 0x7f), 1);
        put(value, 1);
    }

    void put_context(const Context& context) {
        put(context.exception_level | 0x30 | (context.vmid ? 0x40 : 0) | (context.context_id ? 0x80 : 0), 1);
        if (context.vmid) put(*context.vmid, 4);
        if (context.context_id) put(*context.context_id, 4);
        has_context_ = true;
    }

    void remember(uint64_t address) {
        history_ = {address, history_[0], history_[1]};
        known_addresses_ = std::min(known_addresses_ + 1, 3U);
    }

    uint64_t atoms_ = 0;
    unsigned atom_count_ = 0;
    unsigned known_addresses_ = 0;
    std::array<uint64_t, 3> history_{};
    uint64_t time_ = 0;
    uint32_t cycle_threshold_ = 0;
    bool has_context_ = false;
    bool has_time_ = false;
    Buffer buffer_;
};

}  // namespace cstrace::etm
