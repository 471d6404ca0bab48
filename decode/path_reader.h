#pragma once

#include <memory>

#include "decode/path_index.h"

namespace cstrace::decode {

class TracedSystem;

// Reads the path in order, a stretch at a time, and can go back or ahead to any stretch that has been read before.
// Blocks and groups keep their IDs, and live, as long as this does.
class PathReader {
public:
    // Adds to `index` the stretches that it lacks. Both references must outlive this.
    PathReader(const TracedSystem& system, const DecodeOptions& options, PathIndex& index);
    ~PathReader();

    // Sends the rest of the present stretch to `listener`, on this thread, or less if it wants no more. False if the
    // trace was at its end already.
    bool read(PathListener& listener);
    // The stretch that read() goes on with.
    size_t stretch() const;
    // `stretch` must be in the index. Reading then starts with a context, and no longer uses other jobs.
    void seek(size_t stretch);

    const PathIndex& index() const;
    std::span<const RunGroup> groups() const;
    // Of the whole trace, if a walk has reached its end. Otherwise of what has been read.
    Outcome outcome() const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace cstrace::decode
