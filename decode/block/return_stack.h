// The decoder's copy of a trace unit's return stack (TRCCONFIGR.RS).
//
// Each branch with link pushes its return address. When an indirect branch goes to the address on top, the unit pops it
// and sends no address packet. The unit's stack holds at most 15 and is emptied at each sync; this one may hold older
// entries under the unit's, which are never asked for.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

namespace cstrace::decode {

class ReturnStack {
public:
    void push(uint64_t address) {
        ring_[top_++ % ring_.size()] = address;
        depth_ = std::min(depth_ + 1, ring_.size());
    }
    std::optional<uint64_t> pop() {
        if (depth_ == 0) return std::nullopt;
        --depth_;
        return ring_[--top_ % ring_.size()];
    }
    void clear() { depth_ = 0; }

private:
    std::array<uint64_t, 16> ring_{};
    size_t top_ = 0;
    size_t depth_ = 0;
};

}  // namespace cstrace::decode
