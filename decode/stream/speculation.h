// Rewrites the packets of a trace unit that speculates as those of one that does not. Everything after this stage
// (split points, both engines, the atom cache) then sees only what really ran.
//
// Such a unit traces a P0 element (an atom, an exception, a source address) before it knows that the instructions will
// retire. A later packet commits the oldest elements, cancels the newest, or flips the newest atom:
//
//     atoms ENE, address A, atom E,  cancel 2,  mispredict,  commit 2    becomes    atoms EE
//
// So plain packets are written at once, and those of uncommitted elements are held back, to be edited. Addresses are
// written in full, since a cancelled one still counts in the history against which later ones are compressed.
#pragma once

#include <vector>

#include "decode/stream/deformatter.h"
#include "decode/stream/packets.h"

namespace cstrace::decode {

class SpeculationResolver {
public:
    static bool applies_to(const tracefile::Source& source);

    explicit SpeculationResolver(const tracefile::Source& source);

    // Takes the bytes of `raw`, and appends what is committed to `plain`. Unless they are the `last`, a few bytes stay
    // in `raw`, since a packet may be cut there. Damage becomes one reserved header, and so a bad-packet gap.
    void resolve(Stream& raw, Stream& plain, bool last);

private:
    enum class Class : uint8_t {
        atoms,
        other_p0,
        address,      // goes with a cancel or a mispredict of what came before it
        cancellable,  // goes with a cancel only
        lasting,      // a time, or synchronisation
    };
    // One plain packet.
    struct Element {
        uint32_t offset;  // in `held_`
        Class kind;
    };
    enum class Sync : uint8_t { never, lost, awaiting_info, complete };

    size_t seek_sync(Bytes trace, size_t from, bool last);
    void take_burst(size_t stop);
    bool take_packet();
    bool take_opaque_packet();
    bool take_trace_info(const ParsedPacket& packet);
    bool take_resolution(const Resolution& resolution);
    void take_address_context(const ParsedPacket& packet);
    void end_speculation(Bytes packet);

    uint8_t* begin(Class kind);
    void end(const uint8_t* after) { held_.size = after - held_.storage.data(); }
    void add(Class kind, Bytes packet);
    void add_atoms(Atoms atoms);
    void add_p0(uint32_t count);
    void add_cycles(uint32_t cycles);
    uint8_t* put_context(uint8_t* to) const;
    void mark();

    bool commit(uint32_t count);
    bool rewind(uint32_t cancel, bool mispredict);
    uint32_t p0_count(const Element& element) const;
    void release(Stream& plain);

    PacketReader reader_;
    uint32_t max_depth_;
    bool transactions_are_p0_;
    Sync sync_ = Sync::never;
    // The uncommitted P0 elements. The unseen ones came before the trace info that began this stretch of trace.
    uint32_t seen_ = 0;
    uint32_t unseen_ = 0;
    bool has_context_ = false;
    Stream held_;
    std::vector<Element> elements_;  // those in `held_` since the last loss
    std::vector<std::pair<Class, std::string>> set_aside_;
    std::span<const Mark> raw_marks_;
};

}  // namespace cstrace::decode
