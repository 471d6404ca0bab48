// Cuts a trace into pieces that can be decoded apart, in bounded memory.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "decode/byte_account.h"
#include "decode/stream/deformatter.h"
#include "decode/stream/packets.h"
#include "decode/stream/speculation.h"
#include "tracefile/trace.h"

namespace cstrace::decode {

// Consecutive bytes of one source in one fragment.
struct Piece {
    size_t source = 0;
    size_t fragment = 0;
    // How to read the bytes: as the source itself or, if they are `resolved`, as one that does not speculate.
    const tracefile::Source* unit = nullptr;
    bool resolved = false;         // by a SpeculationResolver, so offsets are not those of the trace
    std::vector<uint8_t> storage;  // the bytes, and `read_ahead` more
    uint64_t origin = 0;           // the offset of the first byte among all those of the source in the fragment
    SplitPoint start;              // what lies before it is the previous piece's, or cannot be decoded
    bool first = false;
    bool last = false;
    std::vector<Mark> marks;

    Bytes bytes() const { return {storage.data(), storage.size() - read_ahead}; }
};

// What one window on a fragment yields. Reusing a batch reuses its memory.
struct Batch {
    std::vector<tracefile::Gap> gaps_before;
    std::vector<Piece> storage;
    size_t size = 0;
    std::vector<tracefile::Gap> gaps_after;

    std::span<const Piece> pieces() const { return {storage.data(), size}; }
};

uint64_t total_bytes(const tracefile::Trace& trace);

// Where the cuts fall depends on the trace and the window alone, so results do not depend on who takes the batches.
class PieceCutter {
public:
    // Fits in a core's own cache, and is long enough that the overlap between pieces costs nothing.
    static constexpr size_t usual_window = 256 << 10;

    struct Options {
        size_t window = usual_window;  // a multiple of 512
        bool keeps_marks = false;      // which are needed only to put different sources' events in order
        bool resolves_speculation = true;
        std::optional<size_t> only_route;
        ProgressCallback on_progress;
    };

    // How far one trace ID has been handed on.
    struct StreamState {
        uint64_t origin = 0;
        size_t handed_on = 0;
        size_t size_at_last_cut = 0;
    };
    struct ResolvedStream {
        SpeculationResolver resolver;
        Stream plain;
    };
    // All that next() changes. A copy saves the cutter's place.
    struct State {
        Deformatter deformatter;
        size_t fragment = 0;
        size_t offset = 0;
        PortAligner aligner;
        std::array<StreamState, Deformatter::no_id + 1> streams;
        std::map<uint8_t, ResolvedStream> resolved;          // by trace ID
        std::array<bool, Deformatter::no_id> is_software{};  // by trace ID: an ITM or an STM
        ByteAccount account;
        uint64_t payload = 0;  // bytes that came out of frames
    };

    // Pieces refer to this, and must not outlive it.
    PieceCutter(const tracefile::Trace& trace, Options options);

    // False when the trace is used up.
    bool next(Batch& batch);
    // All but the engines' shares of the pieces. Resolving speculation counts as the block engine's work.
    const ByteAccount& account() const { return state_.account; }

    // Null while a stream that has no split point is piling up.
    std::shared_ptr<const State> save() const;
    // `state` comes from a cutter with the same trace and options.
    void restore(const State& state) { state_ = state; }

private:
    bool deformat(tracefile::Framing framing, Bytes& window);
    void cut_streams(const tracefile::Route& route, bool last, Batch& batch);
    void resolve_stream(uint8_t id, size_t source, bool last, Batch& batch);
    Piece* cut_stream(Stream& stream, StreamState& state, const tracefile::Source& source, bool last, Batch& batch);
    void discard_stream(uint8_t id, const tracefile::Route& route, Batch& batch);
    void release(Bytes used);

    const tracefile::Trace& trace_;
    Options options_;
    uint64_t total_bytes_;
    State state_;
    std::vector<uint8_t> aligned_;
    std::vector<uint8_t> spare_;                          // the storage of the last resolved stream, for the next
    std::map<size_t, tracefile::Source> resolved_units_;  // by source
    Bytes resident_;
};

}  // namespace cstrace::decode
