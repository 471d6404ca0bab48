#include "tracefile/zstd_stream.h"

#include <zstd.h>

#include "base/error.h"
#include "base/text.h"
#include "tracefile/input_limits.h"

namespace cstrace::tracefile {

ZstdStream::ZstdStream(std::string path)
    : path_(std::move(path)), context_(ZSTD_createDCtx(), ZSTD_freeDCtx), block_(ZSTD_DStreamOutSize(), '\0') {}

bool ZstdStream::feed(Bytes piece, const std::function<size_t(Bytes)>& consume) {
    total_in_ += piece.size();
    ZSTD_inBuffer in{piece.data(), piece.size(), 0};
    for (;;) {
        ZSTD_outBuffer out{block_.data(), block_.size(), 0};
        if (ZSTD_isError(ZSTD_decompressStream(context_.get(), &out, &in)) != 0) return false;
        total_out_ += out.pos;
        if (total_out_ > limit::unpacked_bytes(total_in_)) {
            fail("{} is refused: {} of compressed records unpack to more than the limit of {}", path_,
                 size_text(total_in_), size_text(limit::unpacked_bytes(total_in_)));
        }
        unpacked_.append(block_, 0, out.pos);
        unpacked_.erase(0, consume(as_bytes(unpacked_)));
        if (in.pos == in.size && out.pos < out.size) return true;
    }
}

}  // namespace cstrace::tracefile
