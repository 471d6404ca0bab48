// Where a thrown exception resumes in each function, from .eh_frame and the call-site tables of .gcc_except_table.
#pragma once

#include <optional>
#include <vector>

#include "disasm/image.h"

namespace cstrace::disasm {

class LandingPads {
public:
    // Tables that cannot be read are left out. So are AArch32's, which have another form.
    explicit LandingPads(const Image& image);

    // The catch or clean-up that an exception reaches if it passes through the call at `address`.
    std::optional<uint64_t> of_call(uint64_t address) const;

private:
    struct CallSite {
        uint64_t start = 0;
        uint64_t end = 0;
        uint64_t pad = 0;
    };

    void read_call_sites(const Segment& tables, uint64_t address, uint64_t function);

    std::vector<CallSite> sites_;  // by start
};

}  // namespace cstrace::disasm
