#include "capture/emulator/fragment_store.h"

#include <algorithm>
#include <set>

#include "capture/emulator/file.h"

namespace cstrace::capture {
namespace {

// The first place from `from` on at which a decoder can start, or else the end.
size_t next_sync(Bytes packets, size_t from) {
    constexpr std::string_view sync("\0\0\0\0\0\0\0\0\0\0\0\x80", 12);
    return std::min(as_text(packets).find(sync, from), packets.size());
}

}  // namespace

FragmentStore::FragmentStore(const Emulation& emulation, tracefile::PerfWriter& writer)
    : emulation_(emulation),
      writer_(writer),
      snapshot_size_(std::max<uint64_t>(emulation.buffer_size.value_or(4 << 20), 16 << 10)) {}

void FragmentStore::add(const tracefile::SampleId& sample_id, uint64_t begin, Bytes packets) {
    if (packets.empty()) return;
    if (std::holds_alternative<Lossless>(emulation_.policy)) return write(sample_id, packets);
    if (const auto* strobe = std::get_if<Strobe>(&emulation_.policy))
        return write_windows(*strobe, sample_id, begin, packets);
    for (Held& earlier : std::exchange(latest_, {})) hold(std::move(earlier));
    hold({sample_id, {packets.begin(), packets.end()}});
}

void FragmentStore::add_latest(const tracefile::SampleId& sample_id, uint64_t begin, Bytes packets) {
    if (!std::holds_alternative<Snapshot>(emulation_.policy)) return add(sample_id, begin, packets);
    if (packets.size() > snapshot_size_) {
        packets = packets.subspan(next_sync(packets, packets.size() - snapshot_size_));
        has_forgotten_ = true;
        // Or the thread's path would have a hole.
        std::erase_if(held_, [&](const Held& older) { return older.sample_id.tid == sample_id.tid; });
        bytes_held_ = 0;
        for (const Held& held : held_) bytes_held_ += held.packets.size();
    }
    if (!packets.empty()) latest_.push_back({sample_id, {packets.begin(), packets.end()}});
}

void FragmentStore::hold(Held fragment) {
    bytes_held_ += held_.emplace_back(std::move(fragment)).packets.size();
    for (; bytes_held_ - held_.front().packets.size() >= snapshot_size_; held_.pop_front()) {
        bytes_held_ -= held_.front().packets.size();
        has_forgotten_ = true;
    }
}

// The packets from one sync to the next are dated by their place in the fragment, and kept if that is in a window.
void FragmentStore::write_windows(const Strobe& strobe, const tracefile::SampleId& sample_id, uint64_t begin,
                                  Bytes packets) {
    const double time_per_byte =
        static_cast<double>(sample_id.time - std::min(begin, sample_id.time)) / static_cast<double>(packets.size());
    size_t window_start = 0;
    for (size_t at = 0; at < packets.size();) {
        const Duration time(begin + static_cast<uint64_t>(time_per_byte * static_cast<double>(at)));
        const size_t next = next_sync(packets, at + 1);
        if (time % strobe.period >= strobe.on)
            write(sample_id, packets.first(at).subspan(std::exchange(window_start, next)));
        at = next;
    }
    write(sample_id, packets.subspan(window_start));
}

uint64_t FragmentStore::save() {
    const uint64_t before = writer_.trace_bytes();
    uint64_t excess = bytes_held_ - std::min(bytes_held_, snapshot_size_);
    has_forgotten_ |= excess != 0;
    std::ranges::move(latest_, std::back_inserter(held_));
    latest_.clear();
    std::set<int32_t> threads;
    for (const Held& held : std::exchange(held_, {})) {
        const Bytes kept = Bytes(held.packets).subspan(next_sync(held.packets, std::exchange(excess, 0)));
        const bool follows_loss = !kept.empty() && threads.insert(held.sample_id.tid).second && has_forgotten_;
        write(held.sample_id, kept, follows_loss ? PERF_AUX_FLAG_PARTIAL : 0);
    }
    bytes_held_ = 0;
    writer_.finish_round();
    return writer_.trace_bytes() - before;
}

// No mapping is replaced within a fragment, so those in force at its end serve for all of it. It is therefore
// recorded as starting and ending at one moment.
void FragmentStore::write(const tracefile::SampleId& sample_id, Bytes packets, uint64_t flags) {
    if (packets.empty()) return;
    frames_.clear();
    formatter_.write(emulated_trace_id, packets, frames_);
    formatter_.flush(frames_);
    // perf pauses at a timestamp, and drops the rest of that frame if no other follows. This one has the null ID.
    constexpr std::array<uint8_t, etm::frame_size> padding{1};
    if (emulation_.timestamps) frames_.insert(frames_.end(), padding.begin(), padding.end());
    const uint64_t offset = writer_.trace_bytes();
    writer_.write_itrace_start(sample_id);
    writer_.write_aux(offset, frames_.size(), flags, sample_id);
    writer_.write_trace({.cpu = 0, .offset = offset}, frames_);
}

}  // namespace cstrace::capture
