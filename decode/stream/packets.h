// The ETMv4 and ETE packets that the block engine knows. Anything else is left to OpenCSD.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "tracefile/trace.h"

namespace cstrace::decode {

// Readers load whole words, so this many readable bytes must follow the trace that they are given.
constexpr size_t read_ahead = 64;

constexpr bool is_atom_header(uint8_t header) { return header >= 0xc0; }
constexpr uint8_t exception_header = 0x06;

// No instruction runs there. OpenCSD's cache would wrap around, and make one up.
constexpr bool is_last_word(uint64_t address) { return address >= ~uint64_t{3}; }

// The outcomes of up to 24 branches, the oldest in bit 0. A set bit is a taken branch.
struct Atoms {
    uint32_t bits = 0;
    uint32_t count = 0;
};

constexpr size_t most_atoms = 24;

constexpr Atoms parse_atoms(uint8_t header) {
    if (header >= 0xf8) return {header & 7U, 3};
    if (header >= 0xf6) return {header & 1U, 1};
    if (header == 0xf5) return {0b11110, 5};
    const uint32_t low = header & 31U;
    if (low <= 20) return {((header & 32U) != 0 ? 8U << low : 16U << low) - 1, low + 4};
    if (low <= 23) return {std::array{0b00000U, 0b01010U, 0b10101U}[low - 21], 5};
    if (low <= 27) return {header & 3U, 2};
    return {std::array{0b1110U, 0b0000U, 0b1010U, 0b0101U}[low - 28], 4};
}

inline Atoms atoms_of(uint8_t header) {
    static constexpr auto table = [] {
        std::array<Atoms, 64> all;
        for (size_t i = 0; i < all.size(); ++i) all[i] = parse_atoms(0xc0 + i);
        return all;
    }();
    return table[header % table.size()];
}

// The last three addresses, against which address packets are compressed.
class AddressHistory {
public:
    uint64_t recent(unsigned age) const { return ring_[(newest_ - age) & 3]; }
    void push(uint64_t address) { ring_[++newest_ & 3] = address; }

private:
    std::array<uint64_t, 4> ring_{};
    unsigned newest_ = 0;
};

// The state of the core, as context packets give it.
struct PeContext {
    uint8_t exception_level = 0;
    bool secure = false;
    bool aarch64 = false;
    std::optional<uint32_t> context_id;
    std::optional<uint32_t> vmid;
};

enum class PacketKind : uint8_t {
    sync,
    trace_info,
    trace_on,
    atoms,
    address_context,  // an address, a context, or both
    exception,        // with the address packet that belongs to it
    source_address,
    timestamp,
    cycles,
    overflow,
    ignorable,
    end,
    unknown,  // also bad, or cut short
};

struct ParsedPacket {
    PacketKind kind = PacketKind::unknown;
    bool has_address = false;
    bool has_context = false;        // see PacketReader::core()
    bool thumb = false;              // the address is of T32 code
    bool address_is_target = false;  // the exception came straight after a branch to its address
    uint16_t exception = 0;
    uint64_t value = 0;  // the address, the time, the cycles or the atom header

    bool breaks_off() const { return kind == PacketKind::unknown || kind == PacketKind::overflow; }
    // Whether it stands for instructions. OpenCSD holds other packets back until one of these comes.
    bool is_p0() const {
        return kind == PacketKind::atoms || kind == PacketKind::exception || kind == PacketKind::source_address;
    }
};

// Whether PacketReader can make sense of this source: ETMv4 or ETE, with no speculation and no data trace.
bool has_plain_packets(const tracefile::Source& source);

// As well as that, every branch and every target is in the trace: there is no return stack, and no Q element.
bool traces_every_branch(const tracefile::Source& source);

// The offset of the first alignment sync at or after `from`, or the size if there is none.
size_t find_sync(Bytes trace, size_t from, tracefile::Protocol protocol);

// Copying one saves its place.
class PacketReader {
public:
    // `start` is the offset of a sync.
    PacketReader(const tracefile::Source& source, Bytes trace, size_t start);

    // After an unknown packet the reader is of no further use.
    ParsedPacket next();
    // As next(), but after an unknown packet or an overflow it moves on to the next sync.
    ParsedPacket next_or_resync();

    Bytes trace() const { return trace_; }
    size_t offset() const { return offset_; }
    void move_to(size_t offset) { offset_ = offset; }
    const PeContext& pe() const { return pe_; }
    AddressHistory& history() { return history_; }

private:
    uint8_t byte() { return trace_.data()[offset_++]; }
    uint32_t continued(unsigned most_bytes);
    uint32_t little_endian(unsigned size);
    ParsedPacket parse();
    ParsedPacket extension();
    ParsedPacket trace_info();
    ParsedPacket timestamp(uint8_t header);
    ParsedPacket cycle_count(uint8_t header);
    ParsedPacket exception();
    ParsedPacket address_context(uint8_t header);
    ParsedPacket source_address(uint8_t header);
    ParsedPacket address(uint64_t value, bool thumb);
    ParsedPacket short_address(bool thumb);
    ParsedPacket long_address(unsigned size, bool thumb);
    ParsedPacket with_context(ParsedPacket packet);

    Bytes trace_;
    size_t offset_;
    AddressHistory history_;
    PeContext pe_;
    uint64_t time_ = 0;
    uint32_t cycle_threshold_ = 0;
    uint8_t version_;  // 0x43 is ETMv4.3, and ETE is 0x50
    uint8_t context_id_size_;
    uint8_t vmid_size_;
    bool cycles_carry_commits_;
};

// A place where one decoder can take over from another. Decoding from `sync` and discarding what comes before `offset`
// leaves a decoder in the very state that it would have had from the start of the trace.
struct SplitPoint {
    size_t sync = 0;
    size_t offset = 0;
};

// The split point of the first sync at or after `from` that has one.
std::optional<SplitPoint> find_split_point(const tracefile::Source& source, Bytes trace, size_t from);

}  // namespace cstrace::decode
