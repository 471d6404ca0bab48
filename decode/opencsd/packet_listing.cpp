#include "decode/opencsd/packet_listing.h"

#include <algorithm>

#include "decode/opencsd/tree.h"
#include "decode/stream/pieces.h"

namespace cstrace::decode {
namespace {

// Each protocol has its own names for these, and the library has no call that tells.
bool names_invalid_packet(std::string_view text) {
    const std::string_view name = text.substr(0, text.find(' '));
    return std::ranges::any_of(std::array{"NOT_SYNC", "NOTSYNC", "BAD_", "RESERVED", "INCOMPLETE"},
                               [name](const char* part) { return name.find(part) != std::string_view::npos; });
}

class PieceLister final : public OpenCsdTree::Client {
public:
    PieceLister(const Piece& piece, const std::function<void(const Packet&)>& deliver)
        : piece_(piece), deliver_(deliver) {}

    void list(const tracefile::Source& source) {
        const Bytes bytes = piece_.bytes();
        if (piece_.start.sync != 0) on_packet(0, bytes.first(piece_.start.sync), "NOT_SYNC : before the first sync");
        OpenCsdTree tree(source, OpenCsdTree::Depth::packets, *this);
        if (!tree.usable())
            fail("OpenCSD refuses the registers of trace ID {:#04x} in {}", source.trace_id, source.sink);
        for (size_t offset = piece_.start.sync; offset < bytes.size();) {
            const std::optional<size_t> failed_at = tree.feed(offset, bytes.subspan(offset));
            if (tree.crashed())
                fail("OpenCSD crashed on a packet of trace ID {:#04x} in {}", source.trace_id, source.sink);
            if (!failed_at) break;
            tree.reset();
            offset = std::max(*failed_at, offset + 1);
        }
        if (piece_.last) tree.end_of_trace();
    }

    void on_packet(size_t offset, Bytes bytes, std::string_view text) override {
        if (offset < piece_.start.offset && !piece_.first) return;
        deliver_({piece_.source, piece_.fragment, piece_.origin + offset, bytes, text, !names_invalid_packet(text)});
    }

private:
    const Piece& piece_;
    const std::function<void(const Packet&)>& deliver_;
};

}  // namespace

void list_trace_packets(const tracefile::Trace& trace, const std::function<void(const Packet&)>& on_packet) {
    PieceCutter cutter(trace, {.resolves_speculation = false});
    for (Batch batch; cutter.next(batch);) {
        for (const Piece& piece : batch.pieces()) PieceLister(piece, on_packet).list(trace.sources[piece.source]);
    }
}

}  // namespace cstrace::decode
