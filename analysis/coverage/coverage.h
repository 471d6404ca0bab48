// Which functions, lines and conditional branches ran, out of all that the chosen binaries hold.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/profile/execution_counts.h"
#include "decode/profile.h"
#include "disasm/disassembler.h"

namespace cstrace::analysis {

struct Ratio {
    uint64_t covered = 0;
    uint64_t total = 0;

    void count(bool is_covered) {
        covered += is_covered ? 1 : 0;
        ++total;
    }
    void add(const Ratio& more) {
        covered += more.covered;
        total += more.total;
    }
    // Rounded down, so that a figure never looks as if it met a gate that it fails. "-" if there is nothing to cover.
    std::string percent() const;
};

struct CoverageTotals {
    Ratio lines;
    Ratio functions;
    Ratio branches;  // two outcomes for each conditional branch

    void add(const CoverageTotals& more);
};

struct BranchOutcome {
    uint64_t count = 0;
    uint32_t next_line = 0;  // where it leads, if that is another line of the same file
    bool lost = false;       // the baseline covered it, and this run does not
};

struct BranchCoverage {
    uint32_t binary = 0;  // index into Coverage::binaries
    uint64_t address = 0;
    std::string_view function;  // the mangled symbol that holds it, if any
    uint64_t offset = 0;        // from that symbol
    BranchOutcome taken;
    BranchOutcome not_taken;

    bool reached() const { return taken.count != 0 || not_taken.count != 0; }
    bool covered() const { return taken.count != 0 && not_taken.count != 0; }
};

Ratio outcomes_of(const std::vector<BranchCoverage>& branches);

struct CodeSpan {
    uint32_t binary = 0;
    uint64_t start = 0;
    uint64_t end = 0;
};

struct LineCoverage {
    uint32_t number = 0;
    uint64_t count = 0;
    std::vector<BranchCoverage> branches;  // by function and offset, which the order of linking does not change
    std::vector<CodeSpan> code;            // only with CoverageOptions::keep_code
};

struct FunctionCoverage {
    std::string name;  // mangled, and unique within its file
    uint32_t line = 0;
    uint64_t calls = 0;  // of all its copies, inlined or not
};

struct FileCoverage {
    std::string path;               // absolute, on this machine
    std::string name;               // relative to the root if it lies below that, otherwise `path`
    std::vector<std::string> text;  // its lines; empty if it was not found
    std::vector<FunctionCoverage> functions;
    std::vector<LineCoverage> lines;
    std::vector<uint32_t> excluded_lines;  // those with code that a marker leaves out
    CoverageTotals totals;

    // Without its indentation. Empty if it is not known.
    std::string_view text_of(uint32_t line) const;
};

// A function of a binary with no debug information. Code that no symbol covers counts as one with no name.
struct BareFunction {
    std::string_view name;
    CodeSpan code;
    uint64_t calls = 0;
    bool ran = false;
    std::vector<BranchCoverage> branches;
};

struct CoveredBinary {
    std::string path;
    std::string build_id;
    std::shared_ptr<const disasm::Image> image;
    ExecutionCounts counts;
    bool has_lines = false;
    std::vector<BareFunction> functions;  // only if it has no lines
    CoverageTotals totals;                // of those functions
};

struct Coverage {
    std::string root;
    bool emulated = false;
    bool filtered = false;
    decode::GapCounts gaps;
    std::vector<CoveredBinary> binaries;
    std::vector<std::string> absent_binaries;  // they belong in the report, but there is no copy of them
    std::vector<FileCoverage> files;           // by name
    CoverageTotals totals;
    std::optional<uint64_t> lost_outcomes;  // set once a baseline has been compared
    uint64_t uncompared_outcomes = 0;       // covered in the baseline, in code that has since changed or gone
    std::vector<std::string> warnings;      // for standard error

    // Whether what was not seen is known not to have happened.
    bool complete() const { return gaps.empty() && !filtered; }
    disasm::InstructionText instruction_of(const BranchCoverage& branch, disasm::Disassembler& disassembler) const;
};

struct CoverageOptions {
    std::string root;  // empty: the current directory
    std::vector<std::string> include;
    std::vector<std::string> exclude;
    std::vector<std::string> source_maps;  // OLD=NEW
    bool binaries_are_chosen = false;      // take all in the profile, not only the user's own with debug information
    bool keep_stack_checks = false;
    bool keep_code = false;
};

// Throws if an option is malformed, so that a caller can find that out before it records.
void check_coverage_options(const CoverageOptions& options);
// Throws if there is nothing to cover, saying why.
Coverage measure_coverage(const decode::Profile& profile, const CoverageOptions& options);

}  // namespace cstrace::analysis
