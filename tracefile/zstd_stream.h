#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/bytes.h"

struct ZSTD_DCtx_s;

namespace cstrace::tracefile {

// Unpacks one zstd stream that arrives in pieces, within limit::unpacked_bytes.
class ZstdStream {
public:
    explicit ZstdStream(std::string path);

    // `consume` gets all that is unpacked and not yet used, and returns how much of it that used.
    // Returns false if the stream is damaged.
    bool feed(Bytes piece, const std::function<size_t(Bytes)>& consume);
    bool has_unused_bytes() const { return !unpacked_.empty(); }

private:
    std::string path_;
    std::shared_ptr<ZSTD_DCtx_s> context_;
    std::string unpacked_;
    std::string block_;
    uint64_t total_in_ = 0;
    uint64_t total_out_ = 0;
};

}  // namespace cstrace::tracefile
