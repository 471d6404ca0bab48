// An Image of code that no file holds.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "disasm/image.h"

namespace cstrace::disasm {

// Everything here is copied, so an image can outlive the trace that its code came in.
struct GeneratedContents {
    // From `address` up to the next row or the end of its symbol.
    struct Row {
        uint64_t address = 0;
        SourceLine source;
    };

    std::vector<Segment> segments;  // where two overlap, the lower keeps its bytes
    std::vector<Symbol> symbols;    // these must not overlap
    std::vector<Row> rows;
};

// The image's build ID is a hash of its contents, so that counts add up only over the same code at the same addresses.
std::shared_ptr<const Image> make_generated_image(std::string name, GeneratedContents contents);

}  // namespace cstrace::disasm
