// Tells from the trace which code ran when, where one fragment spans an exec or a library that took another's place.
//
// A process can replace code only in a system call, so a piece is cut into intervals at its system calls and thread
// switches. Each interval gets one trial walk through each address space that its process had during the fragment.
// The wrong code soon meets an atom or an address that it cannot explain. Here a.so is unloaded, and b.so loaded at the
// same address:
//
//     interval      1        2        3        4
//     with a.so     fits     fits     fails    fits
//     with b.so     fails    fits     fits     fits
//     choice        a.so     ?        b.so     b.so
//
// Interval 4 has b.so because time does not run backwards. Interval 2 is resolved only if both walks ran the same
// blocks, as they do when neither entered the library. Otherwise the library's code there is an ambiguous-mapping gap.
#pragma once

#include <vector>

#include "decode/driver/event_emitter.h"

namespace cstrace::decode {

class MappingResolver {
public:
    explicit MappingResolver(const TracedSystem& system) : worker_(system, listener_, true) {}

    // Sorted by offset. Empty if no code is replaced during the piece's fragment.
    std::vector<SpaceChoice> resolve(const Piece& piece);

private:
    // What one trial walk of an interval saw.
    struct TrialResult {
        uint64_t path_hash = 0;  // of the blocks and gaps, in order
        uint64_t runs = 0;
        uint64_t gaps = 0;
        uint64_t ambiguous_gaps = 0;  // those in code that differs between the epochs
        uint64_t unmapped_gaps = 0;   // those at addresses where nothing was mapped
        bool fits = true;             // the trace can be of this code
    };

    class TrialListener final : public PathListener {
    public:
        void on_run(const Block& block, bool taken) override;
        void on_gap(const Gap& gap) override;

        TrialResult trial;
    };

    struct Interval;
    std::vector<Interval> find_intervals(const Piece& piece) const;
    // With a null `space`, walks through the union of the epochs.
    TrialResult walk(const Piece& piece, const Interval& interval, const AddressSpace* space);
    void find_candidates(const Piece& piece, Interval& interval);
    static void keep_time_order(std::vector<Interval>& intervals);

    TrialListener listener_;
    WorkerState worker_;
};

}  // namespace cstrace::decode
