// Shares out a body that the compiler or linker gave to several identical functions, by where it was called from.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/coverage/scan/function_body.h"

namespace cstrace::analysis {

class FoldedBodies {
public:
    explicit FoldedBodies(const BinaryScan& scan) : scan_(scan) {}

    // One function's claim to the body at `outline.entry`. Its first copy is the function itself.
    void add_claim(BodyOutline outline);
    // For a function that has no rows of its own there. Its decisions are then listed on the line with its name.
    // `forwarder` is the address of its own code, if that is just a jump to the body.
    void add_claim_without_lines(uint64_t entry, SourceCopy function, std::optional<uint64_t> forwarder = std::nullopt);
    // Once all units have been read.
    void tally(std::vector<std::string>& warnings);

private:
    struct Claim {
        BodyOutline outline;
        std::optional<uint64_t> forwarder;
        uint64_t calls = 0;

        const SourceCopy& function() const { return outline.copies.front(); }
    };
    struct Body {
        std::vector<Claim> claims;
        uint64_t unknown_calls = 0;
    };

    void attribute_calls();
    void attribute_call(const decode::BinaryProfile& caller, const decode::EdgeCount& edge, Body& body) const;
    void tally_body(uint64_t entry, Body& body) const;

    const BinaryScan& scan_;
    std::map<uint64_t, Body> bodies_;
};

}  // namespace cstrace::analysis
