#include "decode/stream/pieces.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "decode/stream/software_trace.h"

namespace cstrace::decode {
namespace {

using etm::is_padding;
using tracefile::Framing;

// A stream with no split points is cut here regardless, which costs a gap. OpenCSD counts offsets in 32 bits.
constexpr size_t longest_piece = size_t{1} << 30;
// Of one stream, in a saved state. What is carried over from one window to the next is usually under 8 KiB.
constexpr size_t most_saved = 64 << 10;

std::string sink_of(const tracefile::Trace& trace, const tracefile::Route& route) {
    return route.sources.empty() ? "" : trace.sources[route.sources.front()].sink;
}

// A split point near the end, so that little is carried over. Syncs are usually 4 KiB apart.
std::optional<SplitPoint> find_late_split_point(const tracefile::Source& source, Bytes bytes, size_t searched) {
    if (!has_plain_packets(source)) return std::nullopt;
    for (size_t distance = 6000;; distance *= 3) {
        const size_t late = std::max(searched, bytes.size() - std::min(bytes.size(), distance));
        const std::optional<SplitPoint> split = find_split_point(source, bytes, late);
        if (split || late == searched) return split;
    }
}

// Whether instructions are traced before it is known where they are. A decoder can only pass over those.
bool has_atoms_before_address(const tracefile::Source& source, Bytes bytes, size_t sync) {
    if (!has_plain_packets(source)) return false;
    bool has_info = false, has_context = false, has_address = false;
    for (PacketReader reader(source, bytes, sync); !has_context || !has_address;) {
        const ParsedPacket packet = reader.next();
        if (packet.breaks_off() || packet.kind == PacketKind::end) return false;
        if (packet.kind == PacketKind::atoms) return true;
        has_info |= packet.kind == PacketKind::trace_info;
        has_context |= has_info && packet.has_context;
        has_address |= has_info && packet.has_address;
    }
    return false;
}

}  // namespace

uint64_t total_bytes(const tracefile::Trace& trace) {
    uint64_t total = 0;
    for (const tracefile::Fragment& fragment : trace.fragments) total += fragment.data.size();
    return total;
}

PieceCutter::PieceCutter(const tracefile::Trace& trace, Options options)
    : trace_(trace),
      options_(std::move(options)),
      total_bytes_(options_.on_progress ? total_bytes(trace) : 0),
      state_{Deformatter(options_.keeps_marks)} {}

bool PieceCutter::next(Batch& batch) {
    using tracefile::GapCause;
    if (options_.on_progress) options_.on_progress(state_.account.bytes, total_bytes_);
    const auto is_left_out = [this](size_t route) { return route != options_.only_route.value_or(route); };
    while (state_.fragment < trace_.fragments.size() && is_left_out(trace_.fragments[state_.fragment].route))
        ++state_.fragment;
    if (state_.fragment == trace_.fragments.size()) return false;
    const tracefile::Fragment& fragment = trace_.fragments[state_.fragment];
    const tracefile::Route& route = trace_.routes[fragment.route];
    batch.gaps_before.clear();
    batch.gaps_after.clear();
    batch.size = 0;
    if (state_.offset == 0 && fragment.lost_before) batch.gaps_before.push_back(*fragment.lost_before);

    Bytes window =
        fragment.data.subspan(state_.offset, std::min(options_.window, fragment.data.size() - state_.offset));
    const bool barrier = deformat(route.framing, window);
    const bool already_reported = state_.offset == 0 && window.size() == frame_size && fragment.lost_before;
    state_.offset += window.size();
    const bool last = state_.offset == fragment.data.size();
    cut_streams(route, last || barrier, batch);
    if (barrier && !already_reported) batch.gaps_after.push_back({GapCause::wrapped, sink_of(trace_, route)});
    state_.account.bytes += window.size();
    state_.account.framing = state_.account.bytes - state_.payload;
    release(window);

    if (last) {
        if (route.framing == Framing::memory && !is_padding(window.last(window.size() % frame_size))) {
            batch.gaps_after.push_back({GapCause::incomplete_file, sink_of(trace_, route), "it ends inside a frame"});
        }
        if (fragment.lost_after) batch.gaps_after.push_back(*fragment.lost_after);
        state_.aligner = {};
        state_.offset = 0;
        ++state_.fragment;
    }
    return true;
}

std::shared_ptr<const PieceCutter::State> PieceCutter::save() const {
    size_t longest = 0;
    for (uint8_t id = 0; id <= Deformatter::no_id; ++id)
        longest = std::max(longest, state_.deformatter.stream(id).size);
    for (const auto& [id, stream] : state_.resolved) longest = std::max(longest, stream.plain.size);
    return longest <= most_saved ? std::make_shared<const State>(state_) : nullptr;
}

// Returns true if it met a barrier, and then shortens `window` to end just after it.
bool PieceCutter::deformat(Framing framing, Bytes& window) {
    if (framing == Framing::none) {
        state_.deformatter.stream(0).append(window);
        return false;
    }
    if (framing == Framing::memory) {
        const size_t taken = state_.deformatter.feed(window);
        if (!etm::starts_with_barrier(window.subspan(taken))) return false;
        window = window.first(taken + frame_size);
        return true;
    }
    constexpr size_t block = 512;
    const size_t useful = framing == Framing::dstream ? block - 8 : block;
    aligned_.clear();
    for (size_t at = 0; at < window.size(); at += block) {
        state_.aligner.feed(window.subspan(at, std::min(useful, window.size() - at)), aligned_);
    }
    state_.deformatter.feed(aligned_);
    return false;
}

void PieceCutter::cut_streams(const tracefile::Route& route, bool last, Batch& batch) {
    for (uint8_t id = 0; id <= Deformatter::no_id; ++id) {
        if (state_.deformatter.stream(id).size == 0 && (state_.resolved.empty() || !state_.resolved.contains(id)))
            continue;
        const auto source = std::ranges::find_if(route.sources, [&](size_t index) {
            return route.framing == Framing::none || (id != 0 && trace_.sources[index].trace_id == id);
        });
        if (source == route.sources.end()) {
            discard_stream(id, route, batch);
        } else if (options_.resolves_speculation && SpeculationResolver::applies_to(trace_.sources[*source])) {
            resolve_stream(id, *source, last, batch);
        } else if (Piece* piece = cut_stream(state_.deformatter.stream(id), state_.streams[id], trace_.sources[*source],
                                             last, batch)) {
            piece->source = *source;
            piece->resolved = false;
            state_.payload += piece->bytes().size() - piece->start.offset;
        }
    }
    if (last) state_.deformatter.forget_id();
}

void PieceCutter::resolve_stream(uint8_t id, size_t source, bool last, Batch& batch) {
    const auto [entry, is_new] = resolved_units_.try_emplace(source, trace_.sources[source]);
    tracefile::Source& unit = entry->second;
    if (is_new) unit.registers.idr8 = 0;  // only once: other jobs read the unit of the pieces that they hold
    auto found = state_.resolved.find(id);
    if (found == state_.resolved.end()) {
        found = state_.resolved.emplace(id, ResolvedStream{SpeculationResolver(trace_.sources[source])}).first;
        found->second.plain.storage.swap(spare_);
    }
    auto& [resolver, plain] = found->second;

    Stream& raw = state_.deformatter.stream(id);
    const size_t before = raw.size;
    resolver.resolve(raw, plain, last);
    uint64_t taken = before - raw.size;
    if (Piece* piece = cut_stream(plain, state_.streams[id], unit, last, batch)) {
        piece->source = source;
        piece->resolved = true;
        if (piece->first) taken -= piece->start.offset;  // cut_stream() has accounted for what precedes the first sync
    }
    state_.payload += taken;
    state_.account.block_engine += taken;
    if (!last) return;
    plain.storage.swap(spare_);
    state_.resolved.erase(found);
}

// Returns the piece, if the stream has one to give yet.
Piece* PieceCutter::cut_stream(Stream& stream, StreamState& state, const tracefile::Source& source, bool last,
                               Batch& batch) {
    stream.reserve(read_ahead);
    last |= stream.size >= longest_piece;
    std::optional<SplitPoint> end = SplitPoint{stream.size, stream.size};
    if (!last) end = find_late_split_point(source, stream.bytes(), std::exchange(state.size_at_last_cut, stream.size));
    if (!end) return nullptr;

    if (batch.size == batch.storage.size()) batch.storage.emplace_back();
    Piece& piece = batch.storage[batch.size++];
    piece.unit = &source;
    piece.fragment = state_.fragment;
    piece.storage.assign(stream.storage.data(), stream.storage.data() + end->offset);
    piece.storage.resize(end->offset + read_ahead);
    piece.marks = stream.marks;
    piece.origin = state.origin;
    piece.first = state.handed_on == 0;
    piece.last = last;
    piece.start = {0, state.handed_on};
    if (piece.first) {
        const size_t sync = find_sync(piece.bytes(), 0, source.protocol);
        piece.start = {sync, sync};
        const bool padded = is_padding(piece.bytes().first(sync));
        state_.payload += padded ? 0 : sync;
        state_.account.unsynchronised += padded ? 0 : sync;
        if (!padded || has_atoms_before_address(source, piece.bytes(), sync)) {
            batch.gaps_before.push_back({tracefile::GapCause::unsynchronised, source.sink});
        }
    }

    stream.drop_front(end->sync);
    state = last ? StreamState{} : StreamState{state.origin + end->sync, end->offset - end->sync, stream.size};
    return &piece;
}

void PieceCutter::discard_stream(uint8_t id, const tracefile::Route& route, Batch& batch) {
    using tracefile::GapCause;
    Stream& stream = state_.deformatter.stream(id);
    using namespace etm::trace_id;
    if (id != flush && id != trigger && id != sync && !is_padding(stream.bytes())) {
        state_.payload += stream.size;
        (id == Deformatter::no_id ? state_.account.unsynchronised : state_.account.other_sources) += stream.size;
        if (id == Deformatter::no_id) {
            batch.gaps_before.push_back({GapCause::unsynchronised, sink_of(trace_, route)});
        } else if (std::ranges::count(route.other_ids, id) == 0 && !state_.is_software[id]) {
            state_.is_software[id] = software_trace_name(stream.bytes()).has_value();
            if (!state_.is_software[id])
                batch.gaps_before.push_back({GapCause::unknown_source, fmt::format("trace ID {:#04x}", id)});
        }
    }
    stream.drop_front(stream.size);
}

// Gives back the file's pages a few megabytes at a time, so that resident memory does not follow the trace's length.
void PieceCutter::release(Bytes used) {
    if (used.empty()) return;
    if (resident_.empty()) resident_ = used;
    const auto [first, end] = std::minmax(
        {resident_.data(), resident_.data() + resident_.size(), used.data(), used.data() + used.size()}, std::less());
    resident_ = {first, end};
    if (resident_.size() < (4 << 20)) return;
    for (const auto& file : trace_.files) file->release(resident_);
    resident_ = {};
}

}  // namespace cstrace::decode
