// Cuts a trace into pieces that can be decoded apart, in bounded memory.
#pragma once

#include <cstdint>
#include <vector>

#include "decode/byte_account.h"
#include "decode/stream/deformatter.h"
#include "decode/stream/packets.h"
#include "tracefile/trace.h"

namespace cstrace::decode {

// Consecutive bytes of one source in one fragment.
struct Piece {
    size_t source = 0;
    size_t fragment = 0;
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

    // `window` is a multiple of 512. Marks are needed only to put different sources' events in order.
    PieceCutter(const tracefile::Trace& trace, size_t window, bool keep_marks, ProgressCallback on_progress = {});

    // False when the trace is used up.
    bool next(Batch& batch);
    // All but the engines' shares.
    const ByteAccount& account() const { return account_; }

private:
    // How far one trace ID has been handed on.
    struct StreamState {
        uint64_t origin = 0;
        size_t handed_on = 0;
        size_t size_at_last_cut = 0;
    };

    bool deformat(tracefile::Framing framing, Bytes& window);
    void cut_streams(const tracefile::Route& route, bool last, Batch& batch);
    void cut_stream(uint8_t id, size_t source, bool last, Batch& batch);
    void discard_stream(uint8_t id, const tracefile::Route& route, Batch& batch);
    void release(Bytes used);

    const tracefile::Trace& trace_;
    size_t window_;
    ProgressCallback on_progress_;
    uint64_t total_bytes_;
    size_t fragment_ = 0;
    size_t offset_ = 0;
    Deformatter deformatter_;
    PortAligner aligner_;
    std::vector<uint8_t> aligned_;
    std::array<StreamState, Deformatter::no_id + 1> states_;
    ByteAccount account_;
    uint64_t payload_ = 0;  // bytes that came out of frames
    Bytes resident_;
};

}  // namespace cstrace::decode
