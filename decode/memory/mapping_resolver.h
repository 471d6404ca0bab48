// Where one fragment spans an exec, or a library loaded where another was, tells from the trace which code ran when.
//
// Code is replaced only in a system call, so the trace is cut into intervals between those. Each interval is walked
// through each address space that it could have had; the wrong code soon meets an atom or an address that it cannot
// explain. An interval is resolved if all the spaces that survive, and that keep time moving forward, give the same
// path.
#pragma once

#include <vector>

#include "decode/driver/event_emitter.h"

namespace cstrace::decode {

class MappingResolver {
public:
    explicit MappingResolver(const TracedSystem& system) : worker_(system, listener_, true) {}

    std::vector<SpaceChoice> resolve(const Piece& piece);

private:
    // What one walk of a interval saw.
    struct TrialResult {
        uint64_t path_hash = 0;
        uint64_t runs = 0;
        bool missing_code = false;
        bool disputed = false;  // it ran into code that differs between the epochs
        bool unmapped = false;
        bool contradicted = false;
    };

    class TrialListener final : public PathListener {
    public:
        void on_run(const Block& block, bool taken) override;
        void on_gap(const Gap& gap) override;

        TrialResult trial;
    };

    struct Interval;
    std::vector<Interval> find_intervals(const Piece& piece) const;
    TrialResult walk(const Piece& piece, const Interval& interval, const AddressSpace* space);
    void try_epochs(const Piece& piece, Interval& interval);

    TrialListener listener_;
    WorkerState worker_;
};

}  // namespace cstrace::decode
