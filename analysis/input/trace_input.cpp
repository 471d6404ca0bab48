#include "analysis/input/trace_input.h"

#include <sched.h>
#include <algorithm>
#include <filesystem>

#include "analysis/input/gap_summary.h"
#include "analysis/input/stored_profile.h"
#include "analysis/names.h"
#include "base/error.h"
#include "base/text.h"
#include "decode/stream/dump_layout.h"
#include "disasm/elf/arm_attributes.h"

namespace cstrace::analysis {
namespace {

unsigned usable_cpu_count() {
    cpu_set_t cpus;
    return ::sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
}

decode::DecodeOptions decode_options(const InputOptions& options, decode::Engine usual_engine) {
    constexpr uint64_t most_jobs = 1024;
    if (options.jobs && (*options.jobs == 0 || *options.jobs > most_jobs)) fail("--jobs takes 1 to {}", most_jobs);
    return {.engine = options.engine.value_or(usual_engine),
            .jobs = static_cast<unsigned>(options.jobs.value_or(usable_cpu_count())),
            .all_processes = options.all_processes,
            .on_progress = options.on_progress};
}

tracefile::Clock clock_with_rate(uint64_t hertz) {
    constexpr uint64_t shift = 32, second = 1'000'000'000, fastest = 100 * second;
    if (hertz == 0 || hertz > fastest) fail("--timestamp-rate takes 1 to {} Hz", fastest);
    return {.shift = shift, .multiplier = ((second << shift) + hertz - 1) / hertz};
}

// Firmware says which profile it was built for, and exception numbers mean other things on the M profile.
tracefile::Trace open_dump(const std::string& path, tracefile::RawDescription description) {
    for (const std::string& image : description.images) {
        if (description.core.empty())
            description.core = disasm::m_profile_architecture(tracefile::parse_image_option(image).path);
    }
    tracefile::Trace trace = tracefile::open_raw_dump(path, description);
    decode::find_dump_layout(trace);
    return trace;
}

tracefile::Trace open_trace_only(const std::string& path, const InputOptions& options) {
    tracefile::TraceOrSamples recording = open_recording(path, options);
    if (const auto* samples = std::get_if<tracefile::Samples>(&recording)) tracefile::refuse_samples(*samples);
    return std::get<tracefile::Trace>(std::move(recording));
}

std::string order_warning(const tracefile::Trace& trace, const std::vector<const decode::Thread*>& threads) {
    const std::string others = threads.size() == 1 ? "" : " and " + counted(threads.size() - 1, "other");
    return fmt::format(
        "{}{} moved between sinks, and {} has no timestamps to order their trace by. Counts are not affected, but the "
        "path and its calls may be out of order; record with --timestamps",
        thread_label(trace, {.thread = threads.front()}), others, trace.path);
}

}  // namespace

tracefile::TraceOrSamples open_recording(const std::string& path, const InputOptions& options) {
    const tracefile::RawDescription& raw = options.raw_description;
    if (options.raw) return open_dump(path, raw);
    if (!raw.registers.empty() || !raw.protocol.empty() || !raw.core.empty() || raw.trace_id || raw.unframed) {
        fail("--trace-id, --protocol, --core, --reg and --unframed describe a bare buffer dump; add --raw");
    }
    if (path == default_trace && !std::filesystem::exists(path)) {
        fail("there is no perf.data here; name a trace, or make one with `cstrace record -- COMMAND`");
    }
    if (is_stored_profile(path)) {
        fail("{} is a stored profile, which does not keep the order of events; give the trace instead", path);
    }
    tracefile::TraceOrSamples recording = tracefile::open_recording(path, {options.symfs, raw.images});
    const auto* trace = std::get_if<tracefile::Trace>(&recording);
    if (trace != nullptr && !trace->memories.empty() && !raw.images.empty()) {
        fail("--image is for a perf.data or a bare dump; a snapshot names its code in a [dump] section");
    }
    return recording;
}

TraceInput::TraceInput(tracefile::Trace trace, InputOptions options, decode::Engine usual_engine)
    : trace_(std::move(trace)), options_(std::move(options)) {
    const decode::DecodeOptions decoding = decode_options(options_, usual_engine);
    if (options_.timestamp_rate) {
        if (trace_.clock)
            options_.on_note("the trace gives the rate of its timestamps, so --timestamp-rate is not used");
        trace_.clock = trace_.clock.value_or(clock_with_rate(*options_.timestamp_rate));
    }
    for (const std::string& note : trace_.notes) options_.on_note(note);
    decoder_ = std::make_unique<decode::Decoder>(trace_, options_.search_paths(), decoding);
    if (!options_.verify) return;
    for (const std::string& unchecked : decoder_->verify()) options_.on_warning(unchecked);
}

TraceInput::TraceInput(const std::string& path, const InputOptions& options, decode::Engine usual_engine)
    : TraceInput(open_trace_only(path, options), options, usual_engine) {}

TraceInput::~TraceInput() = default;

std::set<std::string> TraceInput::binaries_reached() const {
    std::set<std::string> paths;
    for (const decode::Binary* binary : decoder_->binaries_reached()) paths.insert(binary->path);
    return paths;
}

void TraceInput::walk(decode::PathListener& listener) { end_walk(decoder_->walk(listener)); }

void TraceInput::end_walk(const decode::Outcome& outcome) {
    end_progress();
    require_instructions(outcome);
    gaps_ = outcome.gaps;
    if (!outcome.unordered_threads.empty() && !std::exchange(has_warned_of_order_, true))
        options_.on_warning(order_warning(trace_, outcome.unordered_threads));
}

decode::Profile TraceInput::count() {
    decode::Outcome outcome;
    decode::Profile profile = count_whatever_decodes(outcome);
    require_instructions(outcome);
    return profile;
}

decode::Profile TraceInput::count_whatever_decodes(decode::Outcome& outcome) {
    decode::Profile profile = decoder_->count(&outcome);
    end_progress();
    gaps_ = outcome.gaps;
    return profile;
}

Walk TraceInput::path() {
    return [this](decode::PathListener& listener) { walk(listener); };
}

Walk TraceInput::path_through_chosen_binaries() {
    return [this](decode::PathListener& listener) {
        walk(listener);
        if (listener.wants_more()) options_.binaries.require_each_in(binaries_reached(), gaps_);
    };
}

void TraceInput::end_progress() const {
    if (options_.on_progress) options_.on_progress(0, 0);
}

void TraceInput::require_instructions(const decode::Outcome& outcome) const {
    if (outcome.account.instructions != 0) return;
    // The workload may have been idle throughout one part of a recording.
    const auto is_of_code = [](const auto& each) { return each.first.is_of_code(); };
    if (trace_.origin.part && std::ranges::none_of(outcome.gaps, is_of_code)) return;
    fail("nothing in {} could be decoded: {}{}", trace_.path, decoder_->explain_emptiness(outcome),
         describe_gaps(outcome.gaps));
}

}  // namespace cstrace::analysis
