// The code of one function together with its rows of the line table, and the functions that were inlined into it.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analysis/coverage/scan/measured_code.h"
#include "analysis/coverage/tally.h"
#include "disasm/dwarf/debug_info.h"

namespace cstrace::analysis {

// What a unit's line table can be trusted for.
enum class LineStyle : uint8_t {
    unoptimised,  // an instruction runs just when its line does
    marked,       // optimised by GCC, which marks where each statement starts, and lets its instructions move
    unmarked,     // optimised by Clang, which takes the line off most instructions that it moves
};

constexpr uint32_t no_copy = ~uint32_t{0};

struct SourceRow {
    disasm::LineRow row;
    SourceTally* file = nullptr;  // null if it is left out
    uint32_t copy = no_copy;      // the innermost function copy that holds the row
    bool borrowed = false;        // has line 0 and takes the previous row's position, for its decisions only

    uint64_t address() const { return row.address; }
    uint64_t end() const { return row.address + row.size; }
};

struct SourceCopy {
    disasm::FunctionCopy function;
    SourceTally* file = nullptr;  // null if it is left out
    uint32_t outer = no_copy;
};

// Before its code has been read.
struct BodyOutline {
    uint64_t entry = 0;
    LineStyle style = LineStyle::unoptimised;
    std::vector<SourceRow> rows;     // by address
    std::vector<SourceCopy> copies;  // each after the one that it was inlined into
};

class FunctionBody {
public:
    using Index = MeasuredCode::Index;

    FunctionBody(const BinaryScan& scan, BodyOutline outline, BodyShare share = {});

    const BinaryScan& scan() const { return code_.scan(); }
    const MeasuredCode& code() const { return code_; }
    const disasm::FunctionGraph& graph() const { return code_.graph(); }
    LineStyle style() const { return outline_.style; }
    const std::vector<SourceRow>& rows() const { return outline_.rows; }
    const std::vector<SourceCopy>& copies() const { return outline_.copies; }

    // The row that holds an instruction.
    const SourceRow& row_of(Index index) const { return rows()[row_indices_[index]]; }
    // Those that start at an instruction. All but the last have no code.
    std::span<const SourceRow> rows_at(Index index) const;
    // The function copy whose source holds the row's line. That need not be the innermost copy at the row's address: in
    // `x = f(y);` with f inlined, the caller's statement starts at the same address as f's first one.
    uint32_t copy_that_wrote(const SourceRow& row) const;
    // The row's line as `copy` sees it: that of the call, if the row was inlined into `copy`. Nothing if it lies
    // outside.
    std::optional<uint32_t> line_within(uint32_t copy, const SourceRow& row) const;
    // Null if a binary that ran already has the line, and this one never ran.
    LineTally* tally_of(SourceTally& file, uint32_t line) const;

private:
    void assign_rows_to_copies();

    BodyOutline outline_;
    MeasuredCode code_;
    std::vector<uint32_t> row_indices_;
};

// Each adds to the tallies of the body's source files. With `counts_calls` false, the function itself is left out.
void tally_lines(const FunctionBody& body, bool counts_calls = true);
void tally_decisions(const FunctionBody& body);
// `evidence` is the count of the copy's busiest line.
void tally_function(const BinaryScan& scan, const SourceCopy& copy, Hits calls, uint64_t evidence = 0);

}  // namespace cstrace::analysis
