#include "decode/stream/deformatter.h"

#include <algorithm>
#include <bit>

namespace cstrace::decode {
namespace {

// In a frame, an even byte is an ID if its bit 0 is set. Otherwise it is data, and its bit 0 is kept in byte 15.
constexpr uint64_t id_bits = 0x0001000100010001;
using etm::barrier_half;

// Moves the low four bits of `flags` to the positions of `id_bits`.
constexpr uint64_t spread(uint64_t flags) { return ((flags & 15) * 0x0000200040008001) & id_bits; }

// Writes the frame's 15 bytes with their low bits restored, and one byte more.
void restore_data(uint64_t low, uint64_t high, uint8_t* to) {
    const uint64_t flags = high >> 56;
    low |= spread(flags);
    high |= spread(flags >> 4);
    std::memcpy(to, &low, sizeof low);
    std::memcpy(to + sizeof low, &high, sizeof high);
}

}  // namespace

uint64_t frame_at(std::span<const Mark> marks, size_t offset) {
    const auto after = std::ranges::upper_bound(marks, offset, {}, &Mark::offset);
    return after == marks.begin() ? 0 : (after - 1)->frame + (offset - (after - 1)->offset) / frame_size;
}

Stream& Stream::operator=(const Stream& other) {
    if (this == &other) return *this;
    storage.assign(other.storage.data(), other.storage.data() + other.size);
    size = other.size;
    marks = other.marks;
    return *this;
}

void Stream::append(Bytes more) {
    reserve(more.size());
    std::ranges::copy(more, storage.data() + size);
    size += more.size();
}

void Stream::drop_front(size_t count) {
    std::copy(storage.data() + count, storage.data() + size, storage.data());
    size -= count;
    // The last mark before the cut still places the bytes after it.
    const auto kept = std::ranges::upper_bound(marks, count, {}, &Mark::offset);
    marks.erase(marks.begin(), kept == marks.begin() ? kept : kept - 1);
    for (Mark& mark : marks) mark.offset -= std::min(mark.offset, count);
}

size_t Deformatter::feed(Bytes frames) {
    constexpr size_t batch = 64 * frame_size;
    const uint8_t* at = frames.data();
    const uint8_t* const end = at + frames.size() / frame_size * frame_size;
    while (at != end) {
        Stream& stream = streams_[id_];
        stream.reserve(batch + frame_size);
        uint8_t* to = stream.storage.data() + stream.size;
        const uint8_t* const first = at;
        const uint8_t* const stop = at + std::min<size_t>(batch, end - at);
        uint64_t low = 0;
        uint64_t high = 0;
        const uint64_t same_id = id_ << 1 | 1;
        for (; at != stop; at += frame_size) {
            low = load<uint64_t>(at);
            high = load<uint64_t>(at + 8);
            if (((low | high) & id_bits) == 0) {
                restore_data(low, high, to);
                to += frame_size - 1;
            } else if ((low & 0xff) == same_id && (((low & ~uint64_t{1}) | high) & id_bits) == 0) {
                // Formatters repeat the ID every few frames. It lands on the byte before, which is put back.
                if (to == stream.storage.data()) break;
                const uint8_t before = to[-1];
                restore_data(low, high, to - 1);
                to[-1] = before;
                to += frame_size - 2;
            } else {
                break;
            }
        }
        stream.size = to - stream.storage.data();
        frames_seen_ += (at - first) / frame_size;
        if (at == stop) continue;
        if (low == barrier_half && high == barrier_half) break;
        split_frame(at, low, high);
        at += frame_size;
    }
    return at - frames.data();
}

void Deformatter::split_frame(const uint8_t* frame, uint64_t low, uint64_t high) {
    std::array<uint8_t, 2 * frame_size> data{};
    restore_data(low, high, data.data());
    size_t from = 0;
    const auto give = [&](size_t count) {
        Stream& stream = streams_[id_];
        stream.reserve(frame_size);
        std::memcpy(stream.storage.data() + stream.size, data.data() + from, frame_size);
        stream.size += count;
    };
    for (size_t half = 0; half < frame_size; half += 8) {
        for (uint64_t ids = (half == 0 ? low : high) & id_bits; ids != 0; ids &= ids - 1) {
            const size_t at = half + std::countr_zero(ids) / 8;
            // An ID's flag says that the byte after it still belongs to the old source.
            const size_t late = at < 14 ? (frame[15] >> (at / 2)) & 1 : 0;
            data[at] = data[at + 1];
            give(at - from + late);
            from = at + 1 + late;
            id_ = frame[at] >> 1;
            if (keep_marks_) streams_[id_].marks.push_back({streams_[id_].size, frames_seen_});
        }
    }
    give(frame_size - 1 - from);
    ++frames_seen_;
}

void PortAligner::feed(Bytes capture, std::vector<uint8_t>& frames) {
    for (const uint8_t byte : capture) {
        recent_ = recent_ >> 8 | uint32_t{byte} << 24;
        if (recent_ == etm::full_frame_sync) {
            aligned_ = true;
            filled_ = 0;
        } else if (aligned_) {
            frame_[filled_++] = byte;
            if (filled_ % 2 == 0 && recent_ >> 16 == etm::half_frame_sync) filled_ -= 2;
            if (filled_ == frame_size) {
                frames.insert(frames.end(), frame_.begin(), frame_.end());
                filled_ = 0;
            }
        }
    }
}

}  // namespace cstrace::decode
