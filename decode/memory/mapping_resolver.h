// Where one fragment spans an exec, or a library loaded where another was, tells from the trace which code ran when.
//
// Code is replaced only in a system call, so the trace is cut into stretches between those. Each stretch is walked
// through each address space that it could have had; the wrong code soon meets an atom or an address that it cannot
// explain. A stretch is settled if all the spaces that survive, and that keep time moving forward, give the same path.
#pragma once

#include <vector>

#include "decode/driver/event_emitter.h"

namespace cstrace::decode {

class Settler {
public:
    explicit Settler(const Machine& machine) : workspace_(machine, witness_, true) {}

    std::vector<Ruling> settle(const Piece& piece);

private:
    // What one walk of a stretch saw.
    struct Evidence {
        uint64_t path_hash = 0;
        uint64_t runs = 0;
        bool missing_code = false;
        bool disputed = false;  // it ran into code that differs between the eras
        bool unmapped = false;
        bool contradicted = false;
    };

    class Witness final : public PathSink {
    public:
        void on_run(const Block& block, bool taken) override;
        void on_gap(const Gap& gap) override;

        Evidence evidence;
    };

    struct Stretch;
    std::vector<Stretch> find_stretches(const Piece& piece) const;
    Evidence walk(const Piece& piece, const Stretch& stretch, const AddressSpace* space);
    void try_eras(const Piece& piece, Stretch& stretch);

    Witness witness_;
    Workspace workspace_;
};

}  // namespace cstrace::decode
