#include "decode/decoder.h"

#include <algorithm>

#include "base/text.h"
#include "decode/driver/parallel_count.h"
#include "decode/driver/verify.h"
#include "decode/opencsd/packet_listing.h"
#include "decode/path_reader.h"

namespace cstrace::decode {
namespace {

// A path through code that may not be the code that ran is not known to be exact.
void add_caveats(const Decoder& decoder, GapCounts& gaps) {
    for (const Binary* binary : decoder.binaries_reached()) {
        if (binary->caveat) ++gaps[*binary->caveat];
    }
}

}  // namespace

struct Decoder::State {
    State(const tracefile::Trace& trace, disasm::SearchPaths paths, DecodeOptions chosen)
        : system(trace, with_own_code(trace, std::move(paths))), options(std::move(chosen)) {}

    TracedSystem system;
    DecodeOptions options;
    PathIndex index;
};

disasm::SearchPaths with_own_code(const tracefile::Trace& trace, disasm::SearchPaths paths) {
    if (!trace.code_directory.empty()) paths.symfs.insert(paths.symfs.begin(), trace.code_directory);
    if (!trace.kcore_directory.empty()) paths.kcore_directory = trace.kcore_directory;
    paths.embedded.insert(trace.embedded_code.begin(), trace.embedded_code.end());
    paths.saved_binaries = trace.saved_binaries;
    if (!trace.saved_binary_directory.empty()) paths.saved_binary_directories.push_back(trace.saved_binary_directory);
    std::map<std::string_view, std::string_view> paths_by_name;
    for (const tracefile::SideBand& record : trace.side_band) {
        const auto* mapping = std::get_if<tracefile::Mapping>(&record);
        if (mapping == nullptr || !mapping->code_hash.empty()) continue;
        const auto first = paths_by_name.try_emplace(file_name(mapping->path), mapping->path).first;
        if (first->second != mapping->path) paths.shared_names.emplace(first->first);
    }
    return paths;
}

Decoder::Decoder(const tracefile::Trace& trace, disasm::SearchPaths paths, DecodeOptions options)
    : state_(std::make_unique<State>(trace, std::move(paths), std::move(options))) {}

Decoder::~Decoder() = default;

Outcome Decoder::walk(PathListener& listener) {
    const PathIndex& index = state_->index;
    PathReader reader(state_->system, state_->options, state_->index);
    for (size_t stretch = 0; listener.wants_more(); ++stretch) {
        if (index.outcome()) {
            if (stretch == index.size()) break;
            if (listener.can_skip(index[stretch].threads)) continue;
            if (stretch != reader.stretch()) reader.seek(stretch);
        }
        if (!reader.read(listener)) break;
    }
    return outcome_of(reader);
}

std::unique_ptr<PathReader> Decoder::read_path() {
    return std::make_unique<PathReader>(state_->system, state_->options, state_->index);
}

Outcome Decoder::outcome_of(const PathReader& reader) const {
    Outcome outcome = reader.outcome();
    add_caveats(*this, outcome.gaps);
    return outcome;
}

Profile Decoder::count(Outcome* outcome) {
    Outcome unwanted;
    Outcome& result = outcome != nullptr ? *outcome : unwanted;
    Profile profile = count_in_parallel(state_->system, state_->options, result);
    add_caveats(*this, result.gaps);
    profile.gaps = result.gaps;
    return profile;
}

void Decoder::list_packets(const std::function<void(const Packet&)>& on_packet) {
    list_trace_packets(state_->system.trace(), on_packet);
}

std::vector<std::string> Decoder::verify() { return compare_engines(state_->system, state_->options); }

const TracedSystem& Decoder::system() const { return state_->system; }

std::vector<const Binary*> Decoder::binaries_reached() const { return state_->system.library().binaries_reached(); }

std::string Decoder::explain_emptiness(const Outcome& outcome) const {
    const tracefile::Trace& trace = state_->system.trace();
    const ByteAccount& account = outcome.account;
    const std::string held = counted(account.bytes, "byte");
    const uint64_t packets = account.block_engine + account.opencsd;
    const auto has_gap = [&](std::initializer_list<GapCause> causes) {
        return std::ranges::any_of(outcome.gaps,
                                   [&](const auto& gap) { return std::ranges::count(causes, gap.first.cause) != 0; });
    };
    if (account.bytes == 0) return "it holds no trace bytes" + (trace.why_empty.empty() ? "" : ": " + trace.why_empty);
    if (account.bytes == account.framing) return fmt::format("its {} of trace are only frames and padding", held);
    if (packets == 0 && account.unsynchronised == 0) {
        return fmt::format("its {} of trace hold nothing from an instruction trace source that it describes", held);
    }
    if (packets == 0) {
        return fmt::format(
            "its {} of trace hold no synchronisation point: the buffer is too small, or its framing or protocol is "
            "another",
            held);
    }
    const std::string parsed = fmt::format("{} of its {} of trace are packets, but", with_commas(packets), held);
    if (has_gap({GapCause::wrong_code})) return parsed + " they do not fit the code that was found";
    if (has_gap({GapCause::missing_code, GapCause::unknown_thread, GapCause::ambiguous_mapping})) {
        return parsed + " none of the code that they refer to was found";
    }
    if (has_gap({GapCause::bad_packet, GapCause::unsupported})) return parsed + " they cannot be decoded";
    if (!trace.origin.workload_pids.empty() && !state_->options.all_processes) {
        return parsed + " none shows an instruction of the workload; --all-processes shows the other processes";
    }
    return parsed + " none shows an instruction" +
           (trace.origin.filtered ? "; the filter may match no code that ran" : "");
}

}  // namespace cstrace::decode
