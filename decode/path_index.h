// Where an ordered walk can start again, and how far each thread had got there.
//
// The walk is divided into stretches: about a thousand at most, so that memory does not grow with the trace.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "decode/decoder.h"
#include "decode/stream/pieces.h"

namespace cstrace::decode {

// A turn, in a form from which a TurnQueue can start again.
struct TurnPlace {
    std::shared_ptr<const PieceCutter::State> cutter;  // null after the last turn
    size_t batch = 0;                                  // counted from there
    size_t turn = 0;
    uint64_t time = 0;  // a turn with no timestamp has the time of the one before
};

class PathIndex {
public:
    struct Stretch {
        std::vector<TurnPlace> start;         // in each queue
        std::vector<ThreadProgress> threads;  // those that have events in it
    };

    size_t size() const { return stretches_.size(); }
    const Stretch& operator[](size_t stretch) const { return stretches_[stretch]; }
    // Of the whole trace, once a walk has reached the end.
    const std::optional<Outcome>& outcome() const { return outcome_; }

    uint64_t executed_before(size_t stretch, ThreadKey thread) const;
    // The stretch with the thread's instruction of that number, or size() if the thread has fewer.
    size_t stretch_of(ThreadKey thread, uint64_t number) const;

    void add(Stretch stretch);
    void finish(Outcome outcome) { outcome_ = std::move(outcome); }

private:
    struct Appearance {
        size_t stretch = 0;
        uint64_t executed = 0;  // by its end
    };

    std::span<const Appearance> appearances_of(ThreadKey thread) const;

    std::vector<Stretch> stretches_;
    std::map<ThreadKey, std::vector<Appearance>> appearances_;
    std::optional<Outcome> outcome_;
};

}  // namespace cstrace::decode
