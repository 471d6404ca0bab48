// How to open and decode inputs. Nothing in analysis/ prints or exits: it calls back, returns or throws.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "analysis/input/binary_choice.h"
#include "decode/decoder.h"
#include "tracefile/open_trace.h"

namespace cstrace::analysis {

constexpr const char* default_trace = "perf.data";

using MessageCallback = std::function<void(const std::string&)>;

struct InputOptions {
    std::vector<std::string> symfs;
    std::string vmlinux;
    bool debuginfod = false;
    BinaryChoice binaries;
    std::optional<uint64_t> jobs;          // none: every CPU that this process may use
    std::optional<decode::Engine> engine;  // none: the one that suits the work
    bool verify = false;                   // compare the engines on each trace as it is opened
    bool all_processes = false;
    std::optional<uint64_t> timestamp_rate;  // in Hz, for a trace that does not give it
    bool raw = false;                        // each input is a bare buffer dump, as `raw_description` describes
    tracefile::RawDescription raw_description;

    MessageCallback on_note = [](const std::string&) {};
    MessageCallback on_warning = [](const std::string&) {};
    // May be empty. Each pass over a trace ends with a call in which done equals total, even if the pass stops early.
    decode::ProgressCallback on_progress;
    // May be empty. Called now and then during a download. To cancel the work, this or `on_progress` throws something
    // that is no Error, on every job that calls it from then on.
    std::function<void()> on_waiting;

    // Throws if `symfs` or `vmlinux` names something that is not there, or `debuginfod` has no server.
    disasm::SearchPaths search_paths() const;
};

}  // namespace cstrace::analysis
