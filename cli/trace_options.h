// What every command that reads a trace has in common.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/output.h"
#include "cli/command.h"
#include "cli/progress_bar.h"
#include "decode/decoder.h"
#include "tracefile/open_trace.h"

namespace cstrace::cli {

constexpr const char* default_trace = "perf.data";

inline std::vector<std::string> or_default_trace(const std::vector<std::string>& paths) {
    return paths.empty() ? std::vector<std::string>{default_trace} : paths;
}

struct TraceOptions {
    std::string output;
    std::vector<std::string> symfs;
    std::string vmlinux;
    std::vector<std::string> binaries;
    std::optional<uint64_t> jobs;
    std::string engine;
    bool verify = false;
    bool require_complete = false;
    bool all_processes = false;
    bool streams_output = false;  // set by a command that writes while it decodes
    bool raw = false;
    tracefile::RawDescription raw_description;

    // Declares all of the above, except that a command with several outputs declares -o itself.
    void declare(Options& options, bool with_output = true);

    disasm::SearchPaths search_paths() const;
    // Whether --binary, by path or file name, lets this one through.
    bool selects(const std::string& binary_path) const;
};

// An open trace and its decoder, with a progress bar on a terminal.
class TraceInput {
public:
    // Prints the trace's notes, and runs --verify.
    TraceInput(const std::string& path, const TraceOptions& options, decode::Engine default_engine);
    ~TraceInput();

    const tracefile::Trace& trace() const { return trace_; }
    decode::Decoder& decoder() { return *decoder_; }
    // The paths of those that the decodes so far have run into, found or not.
    std::set<std::string> binaries_reached() const;

    // As the decoder's own, but these throw if nothing could be decoded.
    decode::Outcome walk(decode::PathListener& listener);
    decode::Profile count();
    // For commands that have something to say of such a trace too.
    decode::Profile count_whatever_decodes(decode::Outcome& outcome);

private:
    void require_instructions(const decode::Outcome& outcome);

    ProgressBar progress_;
    tracefile::Trace trace_;
    std::unique_ptr<decode::Decoder> decoder_;
};

// Throws if a --binary names none of `paths`. The gaps may be why.
void require_selected_binaries(const std::set<std::string>& paths, const TraceOptions& options,
                               const tracefile::GapCounts& gaps);

// The same for a profile, whose other binaries it drops.
void keep_selected_binaries(decode::Profile& profile, const TraceOptions& options);

// Adds up traces and stored profiles (perf.data if there are none), and keeps the binaries that --binary selects.
// Binaries of stored profiles get their image where it can be found. `on_trace` sees each trace while it is open.
decode::Profile load_profile(const std::vector<std::string>& paths, const TraceOptions& options,
                             const std::function<void(TraceInput&)>& on_trace = {});

// Warns of the gaps, with their remedies, and returns the exit status that --require-complete asks for.
int report_gaps(const tracefile::GapCounts& gaps, const TraceOptions& options);

}  // namespace cstrace::cli
