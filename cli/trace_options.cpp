#include "cli/trace_options.h"

#include <sched.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "cli/crash_guard.h"
#include "cli/messages.h"
#include "report/profile/json.h"

namespace cstrace::cli {
namespace {

unsigned usable_cpu_count() {
    cpu_set_t cpus;
    return ::sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
}

tracefile::Trace open_as_asked(const std::string& path, const TraceOptions& options) {
    const tracefile::RawDescription& raw = options.raw_description;
    if (options.raw) return tracefile::open_raw_dump(path, raw);
    if (!raw.images.empty() || !raw.registers.empty() || !raw.protocol.empty() || raw.trace_id || raw.unframed) {
        fail("--image, --trace-id, --protocol, --reg and --unframed describe a bare buffer dump; add --raw");
    }
    if (path == default_trace && !std::filesystem::exists(path)) {
        fail("there is no perf.data here; name a trace, or make one with `cstrace record -- COMMAND`");
    }
    if (report::is_profile_json(path)) {
        fail("{} is a stored profile, which does not keep the order of events; give the trace instead", path);
    }
    return tracefile::open_trace(path);
}

// A bar would tear a listing that is being read as it is written.
bool output_is_watched(const TraceOptions& options) {
    struct stat status {};
    const bool to_file = ::fstat(STDOUT_FILENO, &status) == 0 && S_ISREG(status.st_mode);
    return options.streams_output && (options.output.empty() || options.output == "-") && !to_file;
}

// The costliest few of each cause, then what to do about it.
std::string describe_gaps(const tracefile::GapCounts& gaps) {
    constexpr size_t most_lines = 5;
    std::map<tracefile::GapCause, std::vector<const tracefile::GapCounts::value_type*>> by_cause;
    for (const auto& entry : gaps) by_cause[entry.first.cause].push_back(&entry);
    std::string text;
    for (auto& [cause, entries] : by_cause) {
        std::ranges::stable_sort(entries, std::greater(), [](const auto* entry) { return entry->second; });
        for (const auto* entry : std::span(entries).first(std::min(most_lines, entries.size()))) {
            const auto& [gap, count] = *entry;
            text += fmt::format("\n{}, {}", tracefile::name_of(cause), counted(count, "gap"));
            for (const std::string& part : {gap.detail, gap.explanation})
                text += part.empty() ? "" : ": " + printable(part);
        }
        if (entries.size() > most_lines)
            text += fmt::format("\n... and {} more; see `cstrace info`", entries.size() - most_lines);
        text += fmt::format("\n-> {}", tracefile::remedy_for(cause));
    }
    return text;
}

bool names_binary(const std::string& typed, const std::string& path) {
    std::error_code ignored;
    return typed == path || typed == file_name(path) ||
           (typed.find('/') != std::string::npos && std::filesystem::weakly_canonical(typed, ignored) == path);
}

void find_images(decode::Profile& profile, const TraceOptions& options) {
    disasm::CodeFinder finder(options.search_paths());
    for (decode::BinaryProfile& binary : profile.binaries) {
        if (binary.image) continue;
        const auto image = finder.find(binary.path, binary.build_id).image;
        if (image && (binary.code_hash.empty() || binary.code_hash == image->code_hash())) binary.image = image;
    }
}

}  // namespace

void TraceOptions::declare(Options& options, bool with_output) {
    if (with_output) options.add("-o,--output", "FILE", output, "Write the result here, not to standard output");
    options.group("Reading the trace");
    options.add("--symfs", "DIR", symfs, "Look for binaries here, by path and then by file name");
    options.add("--vmlinux", "FILE", vmlinux, "The traced kernel, as an ELF file");
    options.add("--binary", "NAME", binaries, "Report only this binary, by path or file name; repeatable");
    options.flag("--all-processes", all_processes, "Also report processes that were traced only by the way");
    options.add("-j,--jobs", "N", jobs, "Decode on this many cores (default: all)");
    options.choice("--engine", {"opencsd", "block"}, engine, "The decoder to use");
    options.flag("--verify", verify, "Run both engines first, and exit 1 if they differ");
    options.flag("--require-complete", require_complete, "Exit 1 if the trace has gaps");
    options.group("A bare buffer dump");
    options.flag("--raw", raw, "TRACE is a bare dump; by default, framed ETMv4 from a Cortex-A");
    options.add("--image", "FILE@ADDRESS", raw_description.images,
                "Code: an ELF file and its load bias, or bytes and where they lie");
    options.add("--trace-id", "N", raw_description.trace_id, "Decode only this trace ID");
    options.add("--protocol", "NAME", raw_description.protocol, "etmv3, ptm, etmv4 or ete");
    options.add("--reg", "NAME=VALUE", raw_description.registers, "A trace unit register, such as TRCIDR2=0x488");
    options.flag("--unframed", raw_description.unframed, "The bytes of one source, with no formatter frames");
    options.group("Options");
}

disasm::SearchPaths TraceOptions::search_paths() const {
    for (const std::string& directory : symfs) {
        if (!std::filesystem::is_directory(directory)) fail("--symfs {} is not a directory", directory);
    }
    if (!vmlinux.empty()) open_regular_file(vmlinux);
    return {symfs, vmlinux};
}

bool TraceOptions::selects(const std::string& binary_path) const {
    return binaries.empty() ||
           std::ranges::any_of(binaries, [&](const std::string& wanted) { return names_binary(wanted, binary_path); });
}

TraceInput::TraceInput(const std::string& path, const TraceOptions& options, decode::Engine default_engine)
    : trace_(open_as_asked(path, options)) {
    constexpr uint64_t most_jobs = 1024;
    if (options.jobs && (*options.jobs == 0 || *options.jobs > most_jobs)) fail("--jobs takes 1 to {}", most_jobs);
    decode::DecodeOptions decoding{default_engine, static_cast<unsigned>(options.jobs.value_or(usable_cpu_count())),
                                   options.all_processes};
    if (!options.engine.empty())
        decoding.engine = options.engine == "block" ? decode::Engine::block : decode::Engine::opencsd;
    if (!output_is_watched(options))
        decoding.on_progress = [this](uint64_t done, uint64_t total) { progress_.update(done, total); };
    for (const std::string& note : trace_.notes) report_note(note);
    guard_against_opencsd_crashes();
    decoder_ = std::make_unique<decode::Decoder>(trace_, options.search_paths(), decoding);
    if (options.verify) decoder_->verify();
}

TraceInput::~TraceInput() = default;

void TraceInput::require_instructions(const decode::Outcome& outcome) {
    progress_.erase();
    if (outcome.account.instructions != 0) return;
    fail("nothing in {} could be decoded: {}{}", trace_.path, decoder_->explain_emptiness(outcome),
         describe_gaps(outcome.gaps));
}

decode::Outcome TraceInput::walk(decode::PathListener& listener) {
    decode::Outcome outcome = decoder_->walk(listener);
    require_instructions(outcome);
    return outcome;
}

decode::Profile TraceInput::count() {
    decode::Outcome outcome;
    decode::Profile profile = count_whatever_decodes(outcome);
    require_instructions(outcome);
    return profile;
}

decode::Profile TraceInput::count_whatever_decodes(decode::Outcome& outcome) {
    decode::Profile profile = decoder_->count(&outcome);
    progress_.erase();
    return profile;
}

std::set<std::string> TraceInput::binaries_reached() const {
    std::set<std::string> paths;
    for (const decode::Binary* binary : decoder_->binaries_reached()) paths.insert(binary->path);
    return paths;
}

void require_selected_binaries(const std::set<std::string>& paths, const TraceOptions& options,
                               const tracefile::GapCounts& gaps) {
    std::vector<std::string> names;
    names.reserve(paths.size());
    for (const std::string& path : paths) names.emplace_back(file_name(path));
    for (const std::string& wanted : options.binaries) {
        if (std::ranges::any_of(paths, [&](const std::string& path) { return names_binary(wanted, path); })) continue;
        const std::string hint = suggestion(wanted, names);
        fail("no code of {} was decoded{}{}", wanted, hint.empty() ? "; these ran: " + join(names, ", ") : hint,
             describe_gaps(gaps));
    }
}

void keep_selected_binaries(decode::Profile& profile, const TraceOptions& options) {
    std::set<std::string> paths;
    for (const decode::BinaryProfile& binary : profile.binaries) paths.insert(binary.path);
    require_selected_binaries(paths, options, profile.gaps);
    std::erase_if(profile.binaries, [&](const auto& binary) { return !options.selects(binary.path); });
}

decode::Profile load_profile(const std::vector<std::string>& paths, const TraceOptions& options,
                             const std::function<void(TraceInput&)>& on_trace) {
    std::optional<decode::Profile> total;
    for (const std::string& path : or_default_trace(paths)) {
        decode::Profile profile;
        if (!options.raw && report::is_profile_json(path)) {
            profile = report::read_profile_json(path);
        } else {
            TraceInput input(path, options, decode::Engine::block);
            profile = input.count();
            if (on_trace) on_trace(input);
        }
        if (total) {
            decode::merge(*total, profile);
        } else {
            total = std::move(profile);
        }
    }
    keep_selected_binaries(*total, options);
    find_images(*total, options);
    return std::move(*total);
}

int report_gaps(const tracefile::GapCounts& gaps, const TraceOptions& options) {
    if (gaps.empty()) return status::done;
    (options.require_complete ? report_error : report_warning)("this result is not complete" + describe_gaps(gaps));
    return options.require_complete ? status::check_failed : status::done;
}

}  // namespace cstrace::cli
