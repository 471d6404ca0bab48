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

#include "etm/exceptions.h"
#include "etm/packet_headers.h"

namespace cstrace::etm {

// The ID registers of a trace unit that writes these packets: ETMv4.4, so that decoders take RETAA for a branch, with
// 32-bit context IDs and VMIDs, 64-bit timestamps, no commit field in cycle counts, and no atom for WFI or WFE.
constexpr uint32_t trcidr0 = 0x28000ea1, trcidr1 = 0x4100f442, trcidr2 = 0x00001088, trcidr8 = 0;

// Linux has a trace unit synchronise after this many bytes.
constexpr size_t sync_period = 4096;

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
    if (count >= 5 && (atoms & 31) == atom_5_neeee_pattern) return {header::atom_5_neeee, 5};
    for (size_t i = 0; count >= 5 && i < atom_5_patterns.size(); ++i) {
        if ((atoms & 31) == atom_5_patterns[i]) return {static_cast<uint8_t>(header::atom_5 + i), 5};
    }
    for (size_t i = 0; count >= 4 && i < atom_4_patterns.size(); ++i) {
        if ((atoms & 15) == atom_4_patterns[i]) return {static_cast<uint8_t>(header::atom_4 + i), 4};
    }
    if (count >= 3) return {static_cast<uint8_t>(header::atom_3 | (atoms & 7)), 3};
    if (count == 2) return {static_cast<uint8_t>(header::atom_2 | (atoms & 3)), 2};
    return {static_cast<uint8_t>(header::atom_1 | (atoms & 1)), 1};
}

// By the number of atoms, up to five, and then by their values.
inline constexpr auto short_atom_packets = [] {
    std::array<std::array<AtomPacket, 32>, 6> table{};
    for (unsigned count = 1; count < 6; ++count) {
        for (unsigned atoms = 0; atoms < 32; ++atoms) table[count][atoms] = short_atom_packet(atoms, count);
    }
    return table;
}();

// The packet that takes the most of `count` atoms. Which one that is cannot be predicted, so it is chosen by a mask.
constexpr AtomPacket best_atom_packet(uint64_t atoms, unsigned count) {
    const AtomPacket fixed = short_atom_packets[std::min(count, 5U)][atoms & 31];
    const unsigned run = std::min(std::min<unsigned>(std::countr_one(atoms), count - 1), 23U);
    // Format 6: 3 to 23 Es, and one atom more.
    const unsigned last = atoms >> run & 1;
    const unsigned run_header = header::atom_6_n + last * (header::atom_6_e - header::atom_6_n) + run - 3;
    const unsigned use_run = 0U - static_cast<unsigned>(run >= 3);
    return {static_cast<uint8_t>((run_header & use_run) | (fixed.header & ~use_run)),
            static_cast<uint8_t>(((run + 1) & use_run) | (fixed.atoms & ~use_run))};
}

// All the packets for up to `few_atoms` atoms, by those atoms with a 1 above them. An entry has up to three headers in
// its low bytes, and their number in its top byte.
constexpr unsigned few_atoms = 9;
inline constexpr auto packets_for_few_atoms = [] {
    std::array<uint32_t, 2U << few_atoms> table{};
    for (unsigned index = 1; index < table.size(); ++index) {
        unsigned size = 0;
        for (unsigned rest = index; rest > 1; ++size) {
            const AtomPacket packet = best_atom_packet(rest, std::bit_width(rest) - 1);
            table[index] |= uint32_t{packet.header} << 8 * size;
            rest >>= packet.atoms;
        }
        table[index] |= size << 24;
    }
    return table;
}();

// An address packet of up to five bytes: `bits`, and the parts of the address that `mask` keeps.
struct AddressForm {
    uint64_t mask;
    uint32_t bits;
    uint32_t size;

    constexpr uint64_t packet(uint64_t address) const {
        return (((address << 6 & 0x7f00) | (address << 7 & 0xff0000) | (address >> 16) << 24) & mask) | bits;
    }
};

// An interpreter needs the forms in no order that a processor can predict, so a table chooses.
// It goes by what the address has in common with the last three. Bits 0 to 2 are set if it equals that one, and bits 3
// and 4 if it differs from the last above bit 8 and above bit 16.
inline constexpr auto address_forms = [] {
    std::array<AddressForm, 32> table{};
    for (unsigned index = 0; index < table.size(); ++index) {
        if ((index & 7) != 0) {
            table[index] = {0, header::exact_match + static_cast<uint32_t>(std::countr_zero(index)), 1};
        } else if (index == 0) {
            table[index] = {0x7f00, header::short_address_is0, 2};
        } else if (index == 8) {
            table[index] = {0xff7f00, header::short_address_is0 | 0x8000, 3};
        } else {
            table[index] = {0xffff7f7f00, header::long_address_32_is0, 5};
        }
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
        for (const uint8_t byte : alignment_sync) put(byte, 1);
    }

    // Makes a decoder forget earlier addresses, context and time. A threshold turns cycle counting on.
    void trace_info(std::optional<uint32_t> cycle_threshold = {}) {
        put(header::trace_info, 1);
        put(trace_info::has_info | (cycle_threshold ? trace_info::has_cycle_threshold : 0), 1);
        put(cycle_threshold ? trace_info::counts_cycles : 0, 1);
        if (cycle_threshold) put_varint(*cycle_threshold);
        cycle_threshold_ = cycle_threshold.value_or(0);
        history_ = {};
        known_addresses_ = 0;
        has_context_ = has_time_ = false;
    }

    void trace_on() { put(header::trace_on, 1); }
    void exception_return() { put(header::exception_return, 1); }
    void overflow() { put(header::extension | extension::overflow << 8, 2); }

    // One branch or barrier: E if it was taken, N if not.
    void atom(bool taken) {
        queue_atom(taken);
        if (atom_count_ == most_atoms) flush_atoms();
    }

    // For a caller that must not call out: if there is room, queue_atom() is all that atom() would do.
    bool has_room_for_atom() const { return atom_count_ < most_atoms - 1; }
    void queue_atom(bool taken) { atoms_ |= uint64_t{taken} << atom_count_++; }

    void flush_atoms() {
        uint64_t atoms = atoms_;
        unsigned left = atom_count_;
        while (left > few_atoms) {
            const AtomPacket packet = best_atom_packet(atoms, left);
            buffer_.put(packet.header, 1);
            atoms >>= packet.atoms;
            left -= packet.atoms;
        }
        const uint32_t packets = packets_for_few_atoms[(atoms | 1U << left) % packets_for_few_atoms.size()];
        buffer_.put(packets, packets >> 24);
        atoms_ = 0;
        atom_count_ = 0;
    }

    // In the shortest form that the last three addresses allow.
    void address(uint64_t address) {
        flush_atoms();
        const uint64_t changed = known_addresses_ != 0 ? address ^ history_[0] : ~uint64_t{0};
        const unsigned matches = matches_of(address) & known_addresses_;
        // Until a context says AArch64, a decoder does not keep the upper half across a long address.
        if (matches == 0 && changed >> (has_context_ ? 32 : 17) != 0) {
            buffer_.put(header::long_address_64_is0, 1);
            buffer_.put(low_bits(address), 8);
        } else {
            const AddressForm& form = address_form(matches, changed);
            buffer_.put(form.packet(address), form.size);
        }
        remember(address);
    }

    // Most indirect branches come after few atoms and go somewhere near. For those, near_branch() is atom(true) and
    // address(target), in half the time.
    bool is_near_branch(uint64_t target) const {
        return atom_count_ < few_atoms && known_addresses_ == 7 && has_context_ && (target ^ history_[0]) >> 32 == 0;
    }
    void near_branch(uint64_t target) {
        const uint32_t atom_packets = packets_for_few_atoms[atoms_ | 3U << atom_count_];
        const unsigned atom_bytes = atom_packets >> 24;
        const AddressForm& form = address_form(matches_of(target), target ^ history_[0]);
        atoms_ = atom_count_ = 0;
        history_ = {target, history_[0], history_[1]};
        buffer_.put((atom_packets & 0xffffff) | form.packet(target) << 8 * atom_bytes, atom_bytes + form.size);
    }

    void address_with_context(uint64_t address, const Context& context) {
        put(header::address_context_64_is0, 1);
        put(low_bits(address), 8);
        remember(address);
        put_context(context);
    }

    void context(const Context& context) {
        put(header::context, 1);
        put_context(context);
    }

    // Everything before `preferred_return` ran. With `is_branch_target`, that address also stands for the address
    // packet that the last atom's indirect branch would need.
    void exception(Exception type, uint64_t preferred_return, bool is_branch_target = false) {
        const uint8_t mode = is_branch_target ? exception_info::address_is_target : exception_info::address_is_return;
        put(header::exception | (static_cast<unsigned>(type) << 1 | mode) << 8, 2);
        address(preferred_return);
    }

    // Sends only the low groups of seven bits that have changed.
    void timestamp(uint64_t ticks, std::optional<uint32_t> cycles = {}) {
        put(cycles ? header::timestamp_with_cycles : header::timestamp, 1);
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
            put(header::cycle_count_3 | excess, 1);
        } else if (excess < 16) {
            put((header::cycle_count_2 | 1) | (0xf0 | excess) << 8, 2);  // the form that commits nothing
        } else {
            put(header::cycle_count_1, 1);
            put_varint(excess);
        }
    }

private:
    static constexpr unsigned most_atoms = 60;

    static unsigned bit(bool is_set, unsigned place) { return static_cast<unsigned>(is_set) << place; }

    unsigned matches_of(uint64_t address) const {
        return bit(address == history_[0], 0) | bit(address == history_[1], 1) | bit(address == history_[2], 2);
    }

    static const AddressForm& address_form(unsigned matches, uint64_t changed) {
        return address_forms[matches | bit(changed >> 9 != 0, 3) | bit(changed >> 17 != 0, 4)];
    }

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
        using namespace context_info;
        const unsigned ids = (context.vmid ? has_vmid : 0) | (context.context_id ? has_context_id : 0);
        put(context.exception_level | aarch64 | non_secure | ids, 1);
        if (context.vmid) put(*context.vmid, 4);
        if (context.context_id) put(*context.context_id, 4);
        has_context_ = true;
    }

    void remember(uint64_t address) {
        history_ = {address, history_[0], history_[1]};
        known_addresses_ = (known_addresses_ << 1 | 1) & 7;
    }

    uint64_t atoms_ = 0;
    unsigned atom_count_ = 0;
    unsigned known_addresses_ = 0;  // a bit for each of `history_`
    std::array<uint64_t, 3> history_{};
    uint64_t time_ = 0;
    uint32_t cycle_threshold_ = 0;
    bool has_context_ = false;
    bool has_time_ = false;
    Buffer buffer_;
};

}  // namespace cstrace::etm
