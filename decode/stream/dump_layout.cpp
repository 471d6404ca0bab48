#include "decode/stream/dump_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/page_releaser.h"
#include "base/text.h"
#include "decode/stream/deformatter.h"
#include "decode/stream/packets.h"
#include "decode/stream/software_trace.h"

namespace cstrace::decode {
namespace {

// Enough for many syncs of each source, and little enough to try at every alignment.
constexpr size_t layout_sample = 256 << 10;

// How many syncs are followed by nothing but valid packets. For ETMv3 and PTM, just how many there are.
size_t count_clean_syncs(const tracefile::Source& source, Stream& stream) {
    stream.reserve(read_ahead);
    const Bytes bytes = stream.bytes();
    size_t clean = 0;
    for (size_t sync = find_sync(bytes, 0, source.protocol); sync < bytes.size();) {
        const size_t next = find_sync(bytes, sync + 1, source.protocol);
        bool valid = true;
        if (is_etmv4_family(source.protocol)) {
            PacketReader reader(source, bytes, sync);
            reader.next();
            valid = reader.next().kind == PacketKind::trace_info &&
                    (reader.skip_valid_packets(next) >= next || reader.is_cut_short());
        }
        clean += valid ? 1 : 0;
        sync = next;
    }
    return clean;
}

// The start of a dump, read with one framing from one offset.
class FramingTrial {
public:
    FramingTrial(const tracefile::Source& source, Bytes dump, tracefile::Framing framing, size_t offset)
        : framing(framing), offset(offset), ends_on_frame_((dump.size() - offset) % frame_size == 0) {
        Bytes frames = dump.subspan(offset, std::min(layout_sample, dump.size() - offset));
        std::vector<uint8_t> aligned;
        if (framing == tracefile::Framing::port) {
            PortAligner().feed(frames, aligned);
            frames = aligned;
        }
        while (frames.size() >= frame_size) {  // once for each barrier
            frames = frames.subspan(std::min(frames.size(), deformatter_.feed(frames) + frame_size));
        }
        for (uint8_t id = 1; id <= etm::trace_id::highest; ++id) {
            if (const auto name = software_trace_name(stream(id).bytes())) {
                software[id] = *name;
            } else {
                clean_syncs += count_clean_syncs(source, stream(id));
            }
        }
    }

    bool is_better_than(const FramingTrial& other) const {
        return clean_syncs != 0 && std::pair(clean_syncs, ends_on_frame_) >
                                       std::pair(other.clean_syncs, other.is_plain() || other.ends_on_frame_);
    }

    tracefile::Framing framing;
    size_t offset;
    size_t clean_syncs = 0;
    std::map<uint8_t, std::string_view> software;

private:
    bool is_plain() const { return framing == tracefile::Framing::memory && offset == 0; }
    Stream& stream(uint8_t id) { return deformatter_.stream(id); }

    bool ends_on_frame_;
    Deformatter deformatter_{false};
};

FramingTrial find_framing(const tracefile::Source& source, Bytes dump) {
    FramingTrial best(source, dump, tracefile::Framing::memory, 0);
    const auto consider = [&](tracefile::Framing framing, size_t offset) {
        FramingTrial trial(source, dump, framing, offset);
        const bool only_software = best.clean_syncs == 0 && best.software.empty() && !trial.software.empty();
        if (trial.is_better_than(best) || (only_software && framing == tracefile::Framing::port))
            best = std::move(trial);
    };
    consider(tracefile::Framing::port, 0);
    for (size_t offset = 1; offset < std::min(frame_size, dump.size()); ++offset) {
        consider(tracefile::Framing::memory, offset);
    }
    return best;
}

// In a frame, an even byte with bit 0 set gives a new ID.
std::vector<uint8_t> trace_ids_in(const tracefile::Trace& trace, Bytes dump, tracefile::Framing framing) {
    constexpr size_t window = 1 << 20;
    std::array<bool, 256> seen{};
    PortAligner aligner;
    std::vector<uint8_t> aligned;
    PageReleaser pages(*trace.files.front());
    for (size_t at = 0; at < dump.size(); at += window) {
        const Bytes part = dump.subspan(at, std::min(window, dump.size() - at));
        aligned.clear();
        if (framing == tracefile::Framing::port) aligner.feed(part, aligned);
        const Bytes frames = framing == tracefile::Framing::port ? Bytes(aligned) : part;
        for (size_t i = 0; i < frames.size() / frame_size * frame_size; i += 2) seen[frames[i]] = true;
        pages.touched(part);
    }
    std::vector<uint8_t> ids;
    for (uint8_t id = 1; id <= etm::trace_id::highest; ++id) {
        if (seen[id << 1 | 1]) ids.push_back(id);
    }
    return ids;
}

void make_empty(tracefile::Trace& trace, std::string why) {
    trace.sources.clear();
    trace.routes.clear();
    trace.fragments.clear();
    trace.why_empty = std::move(why);
}

std::string only_software_trace(std::string_view name) {
    return fmt::format(
        "all that it holds is {} trace, which has software's messages and no instructions; "
        "enable the ETM too, and capture again",
        name);
}

}  // namespace

void find_dump_layout(tracefile::Trace& trace) {
    const tracefile::Source model = trace.sources.front();
    tracefile::Route& route = trace.routes.front();
    tracefile::Fragment& fragment = trace.fragments.front();
    if (fragment.data.empty()) return make_empty(trace, "the file is empty");
    const auto unframed_software =
        software_trace_name(fragment.data.first(std::min(layout_sample, fragment.data.size())));
    if (route.framing == tracefile::Framing::none) {
        if (unframed_software) make_empty(trace, only_software_trace(*unframed_software));
        return;
    }

    const FramingTrial found = find_framing(model, fragment.data);
    route = {found.framing};
    if (found.offset != 0) {
        fragment.data = fragment.data.subspan(found.offset);
        fragment.lost_before = {tracefile::GapCause::unsynchronised, model.sink, "the dump starts inside a frame"};
    }
    trace.sources.clear();
    std::vector<std::string> others;
    for (const uint8_t id : trace_ids_in(trace, fragment.data, found.framing)) {
        if (model.trace_id != 0 ? id != model.trace_id : found.software.contains(id)) {
            route.other_ids.push_back(id);
            others.push_back(fmt::format("{:#04x}", id));
        } else {
            route.sources.push_back(trace.sources.size());
            trace.sources.emplace_back(model).trace_id = id;
        }
    }
    if (found.clean_syncs == 0 && unframed_software) return make_empty(trace, only_software_trace(*unframed_software));
    if (!trace.sources.empty()) return;
    if (others.empty()) {
        make_empty(trace,
                   "no frame in it names a trace ID; for the bytes of one source, as from a TRBE, add --unframed");
    } else if (model.trace_id == 0) {
        make_empty(trace, only_software_trace(found.software.begin()->second));
    } else {
        make_empty(trace, fmt::format("no frame in it has the trace ID {:#04x}; it holds {}", model.trace_id,
                                      join(others, ", ")));
    }
}

}  // namespace cstrace::decode
