#pragma once

#include <memory>
#include <set>
#include <string>

#include "analysis/input/input_options.h"

namespace cstrace::analysis {

// Opens a perf.data, a snapshot, an archive or a bare dump. Refuses a stored profile.
tracefile::TraceOrSamples open_recording(const std::string& path, const InputOptions& options);

// An open trace and its decoder.
class TraceInput {
public:
    // Passes on the trace's notes, and verifies it if `options` ask. `usual_engine` decodes unless they name another.
    TraceInput(tracefile::Trace trace, InputOptions options, decode::Engine usual_engine = decode::Engine::block);
    // Refuses a file of samples.
    TraceInput(const std::string& path, const InputOptions& options,
               decode::Engine usual_engine = decode::Engine::block);
    ~TraceInput();

    const tracefile::Trace& trace() const { return trace_; }
    const InputOptions& options() const { return options_; }
    decode::Decoder& decoder() { return *decoder_; }
    // The paths of the binaries that the decodes so far have run into, found or not.
    std::set<std::string> binaries_reached() const;
    // The gaps that the latest walk or count found.
    const tracefile::GapCounts& gaps() const { return gaps_; }

    // As the decoder's own walk() and count(), but these throw if nothing could be decoded.
    void walk(decode::PathListener& listener);
    decode::Profile count();
    // For reports that have something to say of such a trace too.
    decode::Profile count_whatever_decodes(decode::Outcome& outcome);

    // For a walk that the caller has made with a PathReader. Throws as walk() does.
    void end_walk(const decode::Outcome& outcome);

    // walk() as a function, for analyses that take the path more than once.
    Walk path();
    // As path(), but a walk that reaches the end throws if a chosen binary never ran.
    Walk path_through_chosen_binaries();

private:
    void end_progress() const;
    void require_instructions(const decode::Outcome& outcome) const;

    tracefile::Trace trace_;
    InputOptions options_;
    std::unique_ptr<decode::Decoder> decoder_;
    tracefile::GapCounts gaps_;
    bool has_warned_of_order_ = false;
};

}  // namespace cstrace::analysis
