// Interleaves the bytes of several trace sources in 16-byte CoreSight frames, as a sink's formatter does.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "etm/sink_bytes.h"

namespace cstrace::etm {

class Formatter {
public:
    // The current trace ID is repeated every `id_period` frames, so that a buffer can be read after it has wrapped.
    explicit Formatter(unsigned id_period = 8) : id_period_(id_period) {}

    // Appends whole frames to `frames`, and keeps the last few bytes for the next call.
    void write(uint8_t id, std::span<const uint8_t> bytes, std::vector<uint8_t>& frames) {
        size_t at = 0;
        while (at < bytes.size()) {
            if (bytes.size() - at >= 2 * frame_size && holds_only(id, at)) {
                at -= queued_;
                queued_ = 0;
                at += pack_run(id, bytes.subspan(at), frames);
            }
            push({id, bytes[at++]}, frames);
        }
    }

    // Pads the last frame under the null ID. The next frame starts with an ID.
    void flush(std::vector<uint8_t>& frames) {
        while (queued_ > 0 && queue_[0].id != 0) push({}, frames);
        queued_ = 0;
        until_id_ = 0;
    }

private:
    struct Entry {
        uint8_t id = 0;
        uint8_t byte = 0;
    };

    // Whether all that is queued is among the `taken` bytes that this call has had.
    bool holds_only(uint8_t id, size_t taken) const { return queued_ <= taken && (queued_ == 0 || queue_[0].id == id); }

    // Whether the frame that starts now must name its source.
    bool id_is_due() {
        const bool due = until_id_ == 0;
        until_id_ = (due ? id_period_ : until_id_) - 1;
        return due;
    }

    // Packs one source's bytes two words at a time, and returns how many it took. It leaves at least one.
    size_t pack_run(uint8_t id, std::span<const uint8_t> bytes, std::vector<uint8_t>& frames) {
        constexpr uint64_t low_bits = 0x0001000100010001, gather = 0x0001000200040008;
        size_t at = 0;
        size_t end = frames.size();
        frames.resize(end + (bytes.size() / 14 + 1) * frame_size);
        for (; bytes.size() - at >= frame_size; end += frame_size) {
            std::array<uint64_t, 2> words{};
            std::memcpy(words.data(), &bytes[at], frame_size);
            const bool named = id_is_due() || id != id_;
            if (named) words = {words[0] << 8, words[1] << 8 | words[0] >> 56};
            const uint64_t flags =
                ((words[0] & low_bits) * gather >> 48 & 15) | ((words[1] & low_bits) * gather >> 48 & 15) << 4;
            words[0] = (words[0] & ~low_bits) | (named ? id << 1 | 1 : 0);
            words[1] = (words[1] & ~low_bits & ~uint64_t{0} >> 8) | flags << 56;
            std::memcpy(&frames[end], words.data(), frame_size);
            at += named ? 14 : 15;
            id_ = id;
        }
        frames.resize(end);
        return at;
    }

    void push(Entry entry, std::vector<uint8_t>& frames) {
        queue_[queued_++] = entry;
        if (queued_ == queue_.size()) pack_queue(frames);
    }

    // An even byte is a new ID or data whose bit 0 is in the last byte. An odd byte is always data.
    void pack_queue(std::vector<uint8_t>& frames) {
        std::array<uint8_t, frame_size> frame{};
        size_t taken = 0;
        if (id_is_due()) id_ = no_id;
        for (unsigned pair = 0; pair < 8; ++pair) {
            const bool has_odd = pair < 7;
            if (queue_[taken].id != id_) {
                id_ = queue_[taken].id;
                frame[2 * pair] = id_ << 1 | 1;
            } else if (has_odd && queue_[taken + 1].id != id_) {  // the new ID applies after the odd byte
                id_ = queue_[taken + 1].id;
                frame[2 * pair] = id_ << 1 | 1;
                frame[15] |= 1 << pair;
            } else {
                frame[2 * pair] = queue_[taken].byte & 0xfe;
                frame[15] |= (queue_[taken++].byte & 1) << pair;
            }
            if (has_odd) frame[2 * pair + 1] = queue_[taken++].byte;
        }
        for (size_t i = taken; i < queued_; ++i) queue_[i - taken] = queue_[i];
        queued_ -= taken;
        frames.insert(frames.end(), frame.begin(), frame.end());
    }

    static constexpr uint8_t no_id = 0xff;

    std::array<Entry, frame_size> queue_{};
    size_t queued_ = 0;
    uint8_t id_ = no_id;
    unsigned id_period_;
    unsigned until_id_ = 0;
};

// One source's bytes, as whole frames.
inline std::vector<uint8_t> format_frames(uint8_t id, std::span<const uint8_t> bytes) {
    std::vector<uint8_t> frames;
    Formatter formatter;
    formatter.write(id, bytes, frames);
    formatter.flush(frames);
    return frames;
}

}  // namespace cstrace::etm
