#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/heaviest.h"
#include "base/output.h"

namespace cstrace::report {

// Text in aligned columns under a heading. A column with nothing in it is left out.
class Columns {
public:
    // The first `numeric` columns are aligned to the right.
    Columns(std::vector<std::string> headings, size_t numeric) : rows_{std::move(headings)}, numeric_(numeric) {}

    void add(std::vector<std::string> cells) { rows_.push_back(std::move(cells)); }
    // Starts with a blank line, and writes nothing if there are no rows. `total` is the number of rows before a limit.
    void write(Output& out, std::string_view title = "", size_t total = 0) const;

private:
    std::vector<std::vector<std::string>> rows_;
    size_t numeric_;
};

// "12.5%". A share is "100%" only if it is the whole, and "0%" only if it is nothing.
std::string share_text(uint64_t part, uint64_t whole);

}  // namespace cstrace::report
