// The tuned engine: walks a cached graph of blocks, for A64 trace in ETMv4 and ETE. Speculation has been resolved
// before it sees a packet.
//
// It reports nothing that OpenCSD would not, and diagnoses nothing. At a packet that it does not know, or that does not
// fit the code, it stops short and leaves that packet to OpenCSD. The exception is trace with a return stack, which no
// OpenCSD follows reliably: there it reports atoms that do not fit, and goes on at the next address.
//
// The engine's state is how well it knows the address of the next instruction:
//
//                  address               atoms that end in a direct branch
//     unknown ────────────▶ provisional ───────────────────────────────────▶ known ◀─╮ such atoms, or the same address
//        ▲                   ▲   ▲   ▲                                       │ │ ╰───╯ again (branch broadcast)
//        │ overflow,         │   │   ╰─────── trace on, or an exception ─────╯ │
//        │ in any state      │   │                                             │ atoms that end in an indirect branch
//                            │   ╰── address ── awaited ◀──────────────────────┤
//                            ╰────── address ── lost ◀─────────────────────────╯ atoms that run into missing code
//
// Atoms act on `provisional` as they do on `known`. They are skipped while `unknown` or `lost`, and stop the engine
// while `awaited`, as another address does while `known`.
#pragma once

#include "decode/block/return_stack.h"
#include "decode/driver/event_emitter.h"

namespace cstrace::decode {

class BlockEngine {
public:
    static bool can_decode(const tracefile::Source& source);

    // Decodes from `start.sync`, and reports from `start.offset`.
    BlockEngine(EventEmitter& emitter, SplitPoint start);
    // Takes up where `reader` is, knowing neither the context nor the address.
    BlockEngine(EventEmitter& emitter, const PacketReader& reader);

    // `end` is between packets, and for a worker that counts it is the end of the piece.
    // Returns false if it stopped short of that, and is then of no further use.
    bool run(size_t end);
    // Where OpenCSD must take over after run() stopped short.
    SplitPoint stopping_point() const;

private:
    enum class Position : uint8_t {
        unknown,
        known,        // `node_` runs next, and an address packet must agree
        provisional,  // the same, but an address packet may say otherwise
        awaited,      // after an indirect branch
        lost,         // in `node_`, which is missing, or somewhere after it
    };

    size_t restart_for(size_t offset) const;
    bool step(const ParsedPacket& packet, size_t offset);
    bool take_atoms(Atoms atoms);
    void take_atom_with_return_stack(bool taken);
    void pop_return_stack();
    bool take_address_context(const ParsedPacket& packet, size_t offset);
    bool take_exception(const ParsedPacket& packet, size_t offset);
    bool take_source_address(uint64_t address);
    bool switch_context(size_t offset);
    void take_overflow();
    void run_on();
    void run_node(bool taken);
    void lose_path(Position position);
    void arrive();
    bool follow_cached(size_t end);

    EventEmitter& emitter_;
    PacketReader reader_;
    size_t reports_from_ = 0;
    size_t packet_start_ = 0;
    size_t last_sync_ = 0;
    size_t restart_ = 0;  // an earlier sync, for when the last has no split point
    enum class Sync : uint8_t { awaited, seen, complete } sync_ = Sync::complete;  // complete with a trace info
    bool waits_take_atoms_;
    bool counts_cycles_;  // by TRCCONFIGR, or by a trace info where that register is only a guess

    Position position_ = Position::unknown;
    Graph* graph_ = nullptr;  // null until there is a context; `address_` stands in for `node_` till then
    Node* node_ = nullptr;
    uint64_t address_ = 0;
    Node* branched_from_ = nullptr;  // an indirect branch whose target has not been reported

    std::optional<ReturnStack> returns_;
    const Gap* skipped_calls_in_ = nullptr;  // missing code that ran since the return stack was last known whole
};

}  // namespace cstrace::decode
