// The CoreSight formatter's frames, undone.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/bytes.h"
#include "etm/sink_bytes.h"

namespace cstrace::decode {

using etm::frame_size;

// Where some of a source's bytes lay in the buffer, which tells the order of events on different CPUs.
struct Mark {
    size_t offset = 0;   // among the source's bytes
    uint64_t frame = 0;  // counted from the first
};

// The frame that held the byte at `offset`. Between its marks a source has the frames to itself.
uint64_t frame_at(std::span<const Mark> marks, size_t offset);

// The bytes of one trace ID that have not been handed on yet.
struct Stream {
    std::vector<uint8_t> storage;  // longer than `size`, so that whole words can be written
    size_t size = 0;
    std::vector<Mark> marks;

    Stream() = default;
    // A copy leaves out the spare storage.
    Stream(const Stream& other) { *this = other; }
    Stream& operator=(const Stream& other);

    Bytes bytes() const { return {storage.data(), size}; }
    void reserve(size_t more) {
        if (size + more > storage.size()) storage.resize(2 * (size + more));
    }
    void append(Bytes more);
    void drop_front(size_t count);
};

// Sorts the bytes of 16-byte frames by trace ID.
class Deformatter {
public:
    static constexpr uint8_t no_id = 128;  // for the bytes before the first ID

    explicit Deformatter(bool keep_marks) : keep_marks_(keep_marks) {}

    // Takes whole frames, up to a barrier (which the kernel writes where trace was lost). Returns the bytes taken.
    size_t feed(Bytes frames);
    void forget_id() { id_ = no_id; }
    Stream& stream(uint8_t id) { return streams_[id]; }
    const Stream& stream(uint8_t id) const { return streams_[id]; }

private:
    void split_frame(const uint8_t* frame, uint64_t low, uint64_t high);

    std::array<Stream, no_id + 1> streams_;
    uint8_t id_ = no_id;
    uint64_t frames_seen_ = 0;
    bool keep_marks_;
};

// Strips the full and half sync words from a trace-port capture, which leaves frames as they would lie in memory.
class PortAligner {
public:
    // Appends whole frames to `frames`. Whatever comes before the first full sync is dropped.
    void feed(Bytes capture, std::vector<uint8_t>& frames);

private:
    uint32_t recent_ = 0;  // the last four bytes
    bool aligned_ = false;
    std::array<uint8_t, frame_size> frame_{};
    size_t filled_ = 0;
};

}  // namespace cstrace::decode
