#include "tracefile/zstd_streams.h"

#include <zstd.h>

#include "base/byte_writer.h"
#include "base/error.h"
#include "base/text.h"
#include "tracefile/input_limits.h"

namespace cstrace::tracefile {

bool Unpacker::recognises(Bytes bytes) { return bytes.size() >= 4 && load<uint32_t>(bytes.data()) == ZSTD_MAGICNUMBER; }

Unpacker::Unpacker(std::string path, uint64_t file_size)
    : path_(std::move(path)),
      limit_(limit::unpacked_bytes(file_size)),
      context_(ZSTD_createDCtx(), ZSTD_freeDCtx),
      block_(ZSTD_DStreamOutSize(), '\0') {}

std::optional<Bytes> Unpacker::next() {
    ZSTD_outBuffer out{block_.data(), block_.size(), 0};
    while (!rest_.empty() || !ends_frame_) {
        ZSTD_inBuffer in{rest_.data(), rest_.size(), 0};
        const size_t wanted = ZSTD_decompressStream(context_.get(), &out, &in);
        if (ZSTD_isError(wanted) != 0) return std::nullopt;
        ends_frame_ = wanted == 0;
        rest_ = rest_.subspan(in.pos);
        if (out.pos > 0 || rest_.empty()) break;
    }
    total_ += out.pos;
    if (total_ > limit_) {
        fail("{} is refused: it unpacks to more than {}, the limit for a file of its size", path_, size_text(limit_));
    }
    return as_bytes(block_).first(out.pos);
}

Packer::Packer(Output& out)
    : out_(out), context_(ZSTD_createCCtx(), ZSTD_freeCCtx), block_(ZSTD_CStreamOutSize(), '\0') {
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_checksumFlag, 1);
}

void Packer::compress(Bytes bytes, bool last) {
    total_in_ += bytes.size();
    ZSTD_inBuffer in{bytes.data(), bytes.size(), 0};
    for (bool more = true; more;) {
        ZSTD_outBuffer out{block_.data(), block_.size(), 0};
        const size_t pending = ZSTD_compressStream2(context_.get(), &out, &in, last ? ZSTD_e_end : ZSTD_e_continue);
        if (ZSTD_isError(pending) != 0) fail("cannot compress: {}", ZSTD_getErrorName(pending));
        out_.write(std::string_view(block_).substr(0, out.pos));
        total_out_ += out.pos;
        more = last ? pending > 0 : in.pos < in.size;
    }
}

void Packer::finish() {
    compress({}, true);
    constexpr uint32_t padding = 4096;
    for (; total_in_ > limit::unpacked_bytes(total_out_); total_out_ += padding) {
        out_.write(as_text(ByteWriter().put(uint32_t{ZSTD_MAGIC_SKIPPABLE_START}, padding).zeros(padding).bytes()));
    }
}

}  // namespace cstrace::tracefile
