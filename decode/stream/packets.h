// The ETMv4 and ETE packets that the block engine knows. Anything else is left to OpenCSD.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "etm/exceptions.h"
#include "etm/packet_headers.h"
#include "tracefile/trace.h"

namespace cstrace::decode {

// Readers load whole words, so this many readable bytes must follow the trace that they are given.
constexpr size_t read_ahead = 64;

constexpr bool is_atom_header(uint8_t header) { return header >= etm::header::first_atom; }

// No instruction runs in the last word of memory. OpenCSD's cache would wrap around, and make one up.
constexpr bool is_last_word(uint64_t address) { return address >= ~uint64_t{3}; }

// The outcomes of up to 24 branches, the oldest in bit 0. A set bit is a taken branch.
struct Atoms {
    uint32_t bits = 0;
    uint32_t count = 0;
};

constexpr size_t most_atoms = 24;

constexpr Atoms parse_atoms(uint8_t header) {
    using namespace etm::header;
    if (header >= atom_3) return {header & 7U, 3};
    if (header >= atom_1) return {header & 1U, 1};
    if (header == atom_5_neeee) return {etm::atom_5_neeee_pattern, 5};
    const uint32_t more = header & 31U;
    if (header >= atom_6_n) return {(8U << more) - 1, more + 4};
    if (header >= atom_4) return {etm::atom_4_patterns[header - atom_4], 4};
    if (header >= atom_2) return {header & 3U, 2};
    if (header >= atom_5) return {etm::atom_5_patterns[header - atom_5], 5};
    return {(16U << more) - 1, more + 4};
}

inline Atoms atoms_of(uint8_t header) {
    static constexpr auto table = [] {
        std::array<Atoms, 64> all;
        for (size_t i = 0; i < all.size(); ++i) all[i] = parse_atoms(etm::header::first_atom + i);
        return all;
    }();
    return table[header % table.size()];
}

// The last three addresses, against which address packets are compressed.
class AddressHistory {
public:
    uint64_t recent(unsigned age) const { return ring_[(newest_ - age) & 3]; }
    void push(uint64_t address) { ring_[++newest_ & 3] = address; }

    // The same for a hot loop. A compiler keeps this in registers, but no part of an object that has an array.
    class Borrowed {
    public:
        explicit Borrowed(AddressHistory& owner) : owner_(owner), newest_(owner.newest_) {}
        Borrowed(const Borrowed&) = delete;
        Borrowed& operator=(const Borrowed&) = delete;
        ~Borrowed() { owner_.newest_ = newest_; }

        uint64_t recent(unsigned age) const { return owner_.ring_[(newest_ - age) & 3]; }
        void push(uint64_t address) { owner_.ring_[newest_ = (newest_ + 1) & 3] = address; }

    private:
        AddressHistory& owner_;
        unsigned newest_;
    };

private:
    std::array<uint64_t, 4> ring_{};
    unsigned newest_ = 0;
};

// The state of the processing element (Arm's word for a core), as context packets give it.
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
    resolution,  // commit, cancel or mispredict
    overflow,
    discard,
    ignorable,
    end,
    unknown,  // also bad, or cut short
};

// What a packet does to speculative P0 elements, in this order.
struct Resolution {
    Atoms atoms;  // new ones
    uint32_t commit = 0;
    uint32_t cancel = 0;
    bool mispredict = false;  // the newest atom that remains went the other way
};

struct ParsedPacket {
    PacketKind kind = PacketKind::unknown;
    bool has_address = false;
    bool has_context = false;        // see PacketReader::pe()
    bool thumb = false;              // the address is of T32 code
    bool address_is_target = false;  // the exception came straight after a branch to its address
    uint16_t exception = 0;
    uint64_t value = 0;     // the address, the time, the cycles, the atom header or the speculation depth
    Resolution resolution;  // a cycle count can commit too

    // On the A and R profiles.
    bool is_system_call() const {
        return kind == PacketKind::exception && exception == static_cast<uint16_t>(etm::Exception::call);
    }
    bool breaks_off() const {
        return kind == PacketKind::unknown || kind == PacketKind::overflow || kind == PacketKind::discard;
    }
    // P0 is Arm's class of the elements that stand for instructions. OpenCSD holds all others back until one comes.
    bool is_p0() const {
        return kind == PacketKind::atoms || kind == PacketKind::exception || kind == PacketKind::source_address;
    }
};

// Whether each packet stands as it is read: ETMv4 or ETE, with no speculation and no data trace.
bool has_plain_packets(const tracefile::Source& source);

// As well as that, every branch is in the trace: there is no Q element.
bool has_whole_path(const tracefile::Source& source);

// As well as that, every target of an indirect branch is in the trace: there is no return stack.
bool traces_every_target(const tracefile::Source& source);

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
    // Reads on to `end`, or to an unknown packet. Returns where the last valid packet ends.
    size_t skip_valid_packets(size_t end);
    // Whether the last packet ran past the end of the trace.
    bool is_cut_short() const { return offset_ > trace_.size(); }

    Bytes trace() const { return trace_; }
    size_t offset() const { return offset_; }
    void move_to(size_t offset) { offset_ = offset; }
    const PeContext& pe() const { return pe_; }
    AddressHistory& history() { return history_; }
    // Goes on at the start of more bytes of the same stream.
    void continue_in(Bytes trace) {
        trace_ = trace;
        offset_ = 0;
    }

    uint8_t version() const { return version_; }
    uint8_t vmid_size() const { return vmid_size_; }
    uint8_t context_info() const { return context_info_; }  // of the last context; see etm::context_info
    bool counts_cycles() const { return counts_cycles_; }
    uint32_t cycle_threshold() const { return cycle_threshold_; }
    bool cycles_carry_commits() const { return cycles_carry_commits_; }

private:
    uint8_t byte() { return trace_.data()[offset_++]; }
    uint32_t continued(unsigned most_bytes);
    uint32_t little_endian(unsigned size);
    ParsedPacket parse();
    ParsedPacket extension();
    ParsedPacket trace_info();
    ParsedPacket timestamp(uint8_t header);
    ParsedPacket cycle_count(uint8_t header);
    ParsedPacket resolution(uint8_t header);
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
    uint32_t max_speculation_;
    uint8_t context_info_ = 0;
    bool counts_cycles_ = false;
    uint8_t version_;  // see etm::version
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
