// Which functions, lines and outcomes of decisions ran, out of all that the chosen binaries hold. Each is covered,
// missed, or unmeasured for a stated cause.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/profile/execution_counts.h"
#include "analysis/review/review.h"
#include "decode/profile.h"
#include "disasm/disassembler.h"

namespace cstrace::analysis {

enum class CoverageState : uint8_t { covered, missed, unmeasured };

// Why the trace cannot tell whether something ran.
enum class UnmeasuredCause : uint8_t {
    none,
    condition,     // it depends on a condition with no branch, such as that of a CSEL
    jump_table,    // a jump within a function, whose table could not be recovered
    lookup_table,  // a switch that became a load from a table of values
    folded,        // several functions have one body
    merged,        // several lines have one tail
    moved,         // the line's instructions were moved across a branch
};

// How often something is proven to have happened.
struct Hits {
    uint64_t count = 0;
    UnmeasuredCause cause = UnmeasuredCause::none;  // why it may have happened, although `count` is 0

    CoverageState state() const {
        if (count != 0) return CoverageState::covered;
        return cause == UnmeasuredCause::none ? CoverageState::missed : CoverageState::unmeasured;
    }
    bool covered() const { return state() == CoverageState::covered; }
    bool missed() const { return state() == CoverageState::missed; }
    bool unmeasured() const { return state() == CoverageState::unmeasured; }
    // Adds another copy of the same thing.
    void add(const Hits& more) {
        count += more.count;
        if (cause == UnmeasuredCause::none) cause = more.cause;
    }
};

enum class UnmeasuredPolicy : uint8_t { not_covered, ignored };

struct Ratio {
    uint64_t covered = 0;
    uint64_t total = 0;
    uint64_t unmeasured = 0;  // part of `total`
    uint64_t ignored = 0;     // unmeasured, and left out of `total` by UnmeasuredPolicy::ignored

    void count(const Hits& hits, UnmeasuredPolicy policy = UnmeasuredPolicy::not_covered);
    void add(const Ratio& more);
    uint64_t missed() const { return total - covered - unmeasured; }
    // Rounded down, so that a figure never looks as if it met a gate that it fails. "-" if there is nothing to cover.
    std::string percent() const;
};

struct CoverageTotals {
    Ratio lines;
    Ratio functions;
    Ratio branches;  // the outcomes of decisions of every kind

    void add(const CoverageTotals& more);
};

enum class DecisionKind : uint8_t {
    branch,     // a conditional branch: not taken, then taken
    condition,  // a conditional select, compare or predicated instruction: false, then true
    multiway,   // a switch: one outcome for each distinct target, or a single one if the targets are not known
};

struct Outcome {
    Hits hits;
    uint32_t next_line = 0;  // where it leads, if that is another line of the same file
    bool lost = false;       // the baseline covered it, and this run does not
};

// An instruction that makes a decision.
struct DecisionCopy {
    uint32_t binary = 0;  // index into Coverage::binaries
    uint64_t address = 0;
    std::string_view function;  // the mangled symbol that holds it, if any
    uint64_t offset = 0;        // from that symbol
    bool inverted = false;      // it is taken where the decision's first copy falls through
};

// One decision of the source, over all its copies. The first copy gives its kind, and the order of its outcomes.
struct Decision {
    static constexpr size_t not_taken = 0;  // indices into `outcomes`, unless the decision is multiway
    static constexpr size_t taken = 1;

    DecisionKind kind = DecisionKind::branch;
    uint32_t column = 0;
    std::vector<Outcome> outcomes;
    std::vector<DecisionCopy> copies;  // never empty

    bool reached() const;
    bool covered() const;
};

Ratio outcomes_of(const std::vector<Decision>& decisions, UnmeasuredPolicy policy = UnmeasuredPolicy::not_covered);

struct CodeSpan {
    uint32_t binary = 0;
    uint64_t start = 0;
    uint64_t end = 0;
};

// Something in a profile which, once it has happened, shows that a line ran.
struct LineProbe {
    enum class Event : uint8_t { runs, falls_through, is_taken };

    uint32_t binary = 0;
    Event event = Event::runs;
    uint64_t address = 0;  // of an instruction

    auto operator<=>(const LineProbe&) const = default;
};

struct LineCoverage {
    uint32_t number = 0;
    Hits hits;
    std::vector<Decision> decisions;     // by function and offset, which the order of linking does not change
    std::vector<Decision> cleanup;       // those that only an exception reaches; not in the totals
    std::vector<Decision> range_checks;  // of jump tables; not in the totals, where they are the switch's default
    std::vector<CodeSpan> code;          // only with CoverageOptions::keep_code
    std::vector<LineProbe> probes;       // only with CoverageOptions::keep_probes
    std::vector<uint32_t> tests;         // that reach it, as sorted indices into Coverage::tests
};

struct FunctionCoverage {
    std::string name;  // mangled, and unique within its file
    uint32_t line = 0;
    Hits calls;  // of all its copies, inlined or not
};

struct FileCoverage {
    std::string path;               // absolute, on this machine
    std::string name;               // relative to the root if it lies below that, otherwise `path`
    std::vector<std::string> text;  // its lines; empty if it was not found
    std::vector<FunctionCoverage> functions;
    std::vector<LineCoverage> lines;
    std::vector<LineCoverage> cleanup_lines;  // those whose only code is exception clean-up; not in the totals
    std::vector<uint32_t> excluded_lines;     // those with code that a marker leaves out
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
    std::vector<Decision> decisions;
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

enum class CoverageView : uint8_t {
    source,       // the copies of one source decision are one decision
    object_code,  // each instruction is a decision
};

struct Coverage {
    std::string root;
    bool emulated = false;
    bool filtered = false;
    UnmeasuredPolicy unmeasured_policy = UnmeasuredPolicy::not_covered;
    CoverageView view = CoverageView::source;
    decode::GapCounts gaps;
    std::vector<CoveredBinary> binaries;
    std::vector<std::string> absent_binaries;  // they belong in the report, but there is no copy of them
    // Sources and binaries that plainly belong in the report, and of which there are no lines to count.
    std::vector<std::string> uncounted;
    std::vector<FileCoverage> files;            // by name
    std::vector<std::string> compiled_sources;  // sorted names of all that went into a binary, with code or without
    CoverageTotals totals;
    CoverageTotals cleanup;                          // the lines and outcomes that are left out as exception clean-up
    std::optional<uint64_t> lost_outcomes;           // set once a baseline has been compared
    uint64_t baseline_outcomes = 0;                  // those that it covered, in the files that this report takes in
    uint64_t uncompared_outcomes = 0;                // of those, the ones in code that has since changed
    std::vector<std::string> warnings;               // for standard error
    std::optional<std::vector<TestCoverage>> tests;  // by name
    std::optional<Change> change;                    // set if only the lines of a diff are left

    const Coverage& whole() const { return change ? *change->whole : *this; }
    // Whether what was not seen is known not to have happened.
    bool complete() const { return gaps.empty() && !filtered; }
    // "b.ne", or with its condition, "csel ne".
    std::string mnemonic_of(const DecisionCopy& copy, disasm::Disassembler& disassembler) const;
};

// Works out all the totals afresh, as is needed once lines or files have been taken out.
void add_up(Coverage& coverage);

struct CoverageOptions {
    std::string root;  // empty: the current directory
    std::vector<std::string> include;
    std::vector<std::string> exclude;
    std::vector<std::string> source_maps;     // OLD=NEW
    std::vector<std::string> line_markers;    // text that acts as LCOV_EXCL_LINE does
    std::vector<std::string> branch_markers;  // and as LCOV_EXCL_BR_LINE does
    std::vector<std::string> objects;         // programs and libraries that count even if they never ran
    std::vector<std::string> symfs;           // where their debug files may be
    CoverageView view = CoverageView::source;
    UnmeasuredPolicy unmeasured_policy = UnmeasuredPolicy::not_covered;
    bool binaries_are_chosen = false;  // take all in the profile, not only the user's own with debug information
    bool keep_stack_checks = false;
    bool keep_cleanup = false;  // count exception clean-up like any other code
    bool keep_code = false;
    bool keep_probes = false;
};

// Throws if an option is malformed, so that a caller can find that out before it records.
void check_coverage_options(const CoverageOptions& options);
// Throws if there is nothing to cover, saying why.
Coverage measure_coverage(const decode::Profile& profile, const CoverageOptions& options);

}  // namespace cstrace::analysis
