// The options of every command that reads a trace.
#pragma once

#include <string>

#include "analysis/input/input_options.h"
#include "base/output.h"
#include "cli/command.h"

namespace cstrace::cli {

class TraceOptions {
public:
    // A command with several outputs declares -o itself.
    void declare(Options& options, bool with_output = true);

    // What the user asked for, with notes and a progress bar going to standard error.
    analysis::InputOptions input() const;
    // As input(), for a command that writes while it decodes: a bar would tear a listing that is being read.
    analysis::InputOptions input_for_streaming() const;

    std::string output;
    bool require_complete = false;

private:
    analysis::InputOptions input_;
    std::string engine_;
};

// Warns that the result is not complete because of `causes`, and returns the exit status that --require-complete asks
// for. Says nothing if `causes` is empty.
int report_incomplete(const std::string& causes, const TraceOptions& options);
// As report_incomplete(), for the gaps of a trace.
int report_gaps(const tracefile::GapCounts& gaps, const TraceOptions& options);

}  // namespace cstrace::cli
