// libcstrace reads Arm CoreSight trace. This header includes the others.
//
// A failure is thrown as a std::runtime_error with the command's message. The library never exits, prints, forks or
// handles a signal. Two Traces share nothing, so two threads may each use one; one Trace is for one thread at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "cstrace/coverage.h"
#include "cstrace/cursor.h"
#include "cstrace/path.h"
#include "cstrace/profile.h"

namespace cstrace {
inline namespace v0 {

// Each field is the command's option of that name.
struct Options {
    std::vector<std::string> symfs;
    std::string vmlinux;
    std::vector<std::string> images;  // FILE@ADDRESS
    bool debuginfod = false;
    bool all_processes = false;
    unsigned jobs = 0;  // 0: one for each CPU

    // A bare buffer dump, and what it cannot say for itself.
    bool raw = false;
    bool unframed = false;
    std::string protocol;
    std::string core;
    std::optional<unsigned> trace_id;
    std::vector<std::string> registers;  // NAME=VALUE

    // Called often during long work, on the thread that asked for it, with bytes of the input that is being read.
    // To cancel, return false or throw: the call then ends with Cancelled, or with what was thrown.
    std::function<bool(uint64_t done, uint64_t total)> on_progress;
};

// The Trace can still be used.
class Cancelled : public std::exception {
public:
    const char* what() const noexcept override { return "cancelled"; }
};

struct Location {
    std::string function;  // demangled; empty if no symbol covers the address
    uint64_t offset = 0;   // from the function's start
    std::string file;      // empty if there is no line information
    uint32_t line = 0;
};

class Trace {
public:
    // Opens a perf.data, a snapshot, an archive, a bare dump, a stored profile or a folder of recordings.
    explicit Trace(const std::string& path, const Options& options = {});
    // Several inputs are added up, and one that cannot be read is a gap. They are not read until they are needed.
    static Trace open_all(const std::vector<std::string>& paths, const Options& options = {});
    Trace(Trace&& other) noexcept;
    Trace& operator=(Trace&& other) noexcept;
    ~Trace();

    // The inputs, with each folder's recordings in its place.
    const std::vector<std::string>& paths() const;
    // What the command would have printed so far as notes and warnings, other than gaps.
    std::vector<std::string> notes() const;

    // Decodes once, and keeps the result. Throws if nothing can be decoded. The functions below start with this, and
    // their indices of binaries are this profile's.
    Profile profile();
    Coverage coverage(const CoverageOptions& options = {});
    // Empty for `unknown_binary`. Throws std::out_of_range for any other that the profile lacks.
    Location locate(uint32_t binary, uint64_t address);

    // Sends the whole path to `listener`, on this thread. It needs one trace, and not a stored profile.
    void walk(PathListener& listener);
    // A new cursor for each thread that ran, in order of creation, at its first instruction. A thread's exec begins
    // another, and where the trace has no threads each CPU is one. It needs what walk() does, and walks the path once.
    std::vector<Cursor> cursors();

private:
    struct State;
    explicit Trace(std::shared_ptr<State> state);

    std::shared_ptr<State> state_;
};

}  // namespace v0
}  // namespace cstrace
