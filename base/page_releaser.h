#pragma once

#include <algorithm>

#include "base/files.h"

namespace cstrace {

// Keeps a scan of a mapped file from making it resident. Touching one byte maps its neighbours too, so even a scan
// that reads only record headers would otherwise end up holding all the trace between them.
class PageReleaser {
public:
    explicit PageReleaser(const MappedFile& file) : file_(file) {}
    PageReleaser(const PageReleaser&) = delete;
    PageReleaser& operator=(const PageReleaser&) = delete;
    ~PageReleaser() { release(); }

    // `part` lies in the file.
    void touched(Bytes part) {
        if (part.empty()) return;
        const size_t offset = part.data() - file_.bytes().data();
        low_ = std::min(low_, offset);
        high_ = std::max(high_, offset + part.size());
        if (high_ - low_ > window) release();
    }

private:
    static constexpr size_t window = 8 << 20;
    static constexpr size_t neighbourhood = 2 << 20;

    void release() {
        if (low_ < high_) {
            const size_t first = low_ - std::min(low_, neighbourhood);
            const size_t last = std::min(high_ + neighbourhood, file_.bytes().size());
            file_.release(file_.bytes().subspan(first, last - first));
        }
        low_ = SIZE_MAX;
        high_ = 0;
    }

    const MappedFile& file_;
    size_t low_ = SIZE_MAX;
    size_t high_ = 0;
};

}  // namespace cstrace
