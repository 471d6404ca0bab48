#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/output.h"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace cstrace::tracefile {

// Unpacks one zstd stream that arrives in pieces.
class Unpacker {
public:
    static bool recognises(Bytes bytes);

    // Refuses to unpack more than limit::unpacked_bytes allows a file of that size.
    Unpacker(std::string path, uint64_t file_size);

    // Call when the piece before has been used up.
    void feed(Bytes piece) { rest_ = piece; }
    // The next bytes, which are valid until the next call. Empty once the piece is used up, and nothing if it is
    // damaged.
    std::optional<Bytes> next();
    // Whether the bytes so far end a frame, whose checksum then was right.
    bool ends_frame() const { return ends_frame_; }

private:
    std::string path_;
    uint64_t limit_;
    std::shared_ptr<ZSTD_DCtx_s> context_;
    Bytes rest_;
    std::string block_;
    uint64_t total_ = 0;
    bool ends_frame_ = false;
};

// Writes one zstd frame with a checksum.
class Packer {
public:
    explicit Packer(Output& out);

    void write(Bytes bytes) { compress(bytes, false); }
    // Pads a stream that has shrunk so much that an Unpacker would refuse it.
    void finish();

private:
    void compress(Bytes bytes, bool last);

    Output& out_;
    std::shared_ptr<ZSTD_CCtx_s> context_;
    std::string block_;
    uint64_t total_in_ = 0;
    uint64_t total_out_ = 0;
};

}  // namespace cstrace::tracefile
