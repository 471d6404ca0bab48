// Adds up the evidence of a function's rows into counts for its lines, and for the functions inlined into it.
#include <algorithm>
#include <map>

#include "analysis/coverage/scan/row_evidence.h"

namespace cstrace::analysis {
namespace {

class LineCounter {
public:
    explicit LineCounter(const FunctionBody& body)
        : body_(body),
          code_(body.code()),
          graph_(body.graph()),
          evidence_(weigh_rows(body)),
          copy_hits_(body.copies().size()),
          copy_probes_(body.copies().size()) {}

    void run(bool counts_calls) {
        weigh_copies(counts_calls);
        add_to_tallies();
        if (body_.scan().options.keep_code) keep_code();
    }

private:
    using Index = FunctionBody::Index;
    using Kind = RowEvidence::Kind;

    // Of the rows of one line in one copy of its function. Marks decide where there are any.
    static RowEvidence sum_up(std::span<const RowEvidence> rows, LineStyle style) {
        RowEvidence sum{rows.front().file, rows.front().line, rows.front().copy};
        const bool has_marker = std::ranges::count(rows, Kind::marker, &RowEvidence::kind) != 0;
        for (const RowEvidence& row : rows) {
            sum.has_fixed_code |= row.has_fixed_code;
            if (!has_marker || row.kind == Kind::marker) {
                keep_busiest(sum.hits, row.hits);
                sum.unproven_count = std::max(sum.unproven_count, row.unproven_count);
                if (!row.hits.missed()) sum.probes.insert(sum.probes.end(), row.probes.begin(), row.probes.end());
            } else if (row.kind == Kind::fixed && row.hits.covered()) {
                // Either jump threading has left the mark on another path, or the instruction serves another line too.
                sum.hits.add({.cause = UnmeasuredCause::merged});
                sum.unproven_count = std::max(sum.unproven_count, row.hits.count);
                if (!sum.hits.covered()) sum.probes.insert(sum.probes.end(), row.probes.begin(), row.probes.end());
            }
        }
        // The scheduler may lift a mark out of its branch, but not the store or call that the statement is there for.
        const auto is_fixed_and_ran = [](const RowEvidence& row) { return row.has_fixed_code && !row.hits.missed(); };
        if (style == LineStyle::marked && sum.hits.covered() && sum.has_fixed_code &&
            std::ranges::none_of(rows, is_fixed_and_ran)) {
            sum.unproven_count = std::exchange(sum.hits, {.cause = UnmeasuredCause::moved}).count;
        }
        return sum;
    }

    void sum_up_lines() {
        std::ranges::stable_sort(evidence_, {}, &RowEvidence::place);
        std::vector<RowEvidence> sums;
        for (auto first = evidence_.begin(), end = first; first != evidence_.end(); first = end) {
            end = std::find_if(first, evidence_.end(),
                               [&](const RowEvidence& one) { return one.place() != first->place(); });
            sums.push_back(sum_up({first, end}, body_.style()));
        }
        evidence_ = std::move(sums);
    }

    // A copy of a function ran if any of its lines did. So did the line with its name, and the line that called it,
    // which Clang may leave with no instruction of its own.
    void weigh_copies(bool counts_calls) {
        sum_up_lines();
        for (const RowEvidence& line : evidence_) credit_copy(line.copy, line);
        for (uint32_t index = body_.copies().size(); index-- > 0;) {
            const SourceCopy& copy = body_.copies()[index];
            const disasm::FunctionCopy& function = copy.function;
            const std::optional<Index> entry = graph_.index_at(function.entry);
            if (!entry || (function.inlined && !copy_hits_[index])) continue;  // all its code is exception clean-up
            RowEvidence header{copy.file, function.declared.line, index, Kind::marker,
                               copy_hits_[index].value_or(Hits())};
            const uint64_t busiest = header.hits.count;
            if (!function.inlined) {
                header.hits = code_.credit(body_.scan().calls_to(function.entry), *entry);
                if (body_.scan().options.keep_probes)
                    header.probes = {{.binary = body_.scan().index, .address = function.entry}};
            } else {
                if (header.hits.covered() && code_.runs(*entry).covered()) header.hits = code_.runs(*entry);
                header.probes = copy_probes_[index];
            }
            if (counts_calls || function.inlined) tally_function(body_.scan(), copy, header.hits, busiest);
            if (!function.inlined || body_.style() != LineStyle::unoptimised) evidence_.push_back(header);
            if (!function.inlined || copy.outer == no_copy) continue;
            credit_copy(copy.outer, header);
            const SourceCopy& caller = body_.copies()[copy.outer];
            if (body_.style() == LineStyle::unmarked && function.call_line >= caller.function.declared.line) {
                evidence_.push_back(
                    {caller.file, function.call_line, copy.outer, Kind::marker, header.hits, 0, false, header.probes});
            }
        }
        sum_up_lines();
    }

    void credit_copy(uint32_t copy, const RowEvidence& line) {
        if (copy == no_copy) return;
        keep_busiest(copy_hits_[copy] ? *copy_hits_[copy] : copy_hits_[copy].emplace(), line.hits);
        if (line.hits.covered())
            copy_probes_[copy].insert(copy_probes_[copy].end(), line.probes.begin(), line.probes.end());
    }

    // A line's count is added over the copies of its function. Where it is in several functions, as a lambda's first
    // line is, the busiest counts.
    void add_to_tallies() {
        std::map<std::pair<LineTally*, uint32_t>, Hits> by_function;
        for (auto line = evidence_.begin(); line != evidence_.end(); ++line) {
            LineTally* tally = line->file != nullptr ? body_.tally_of(*line->file, line->line) : nullptr;
            if (tally == nullptr) continue;
            const uint32_t function_line =
                line->copy == no_copy ? 0 : body_.copies()[line->copy].function.declared.line;
            by_function[{tally, function_line}].add(line->hits);
            tally->unproven_count += line->unproven_count;
            tally->function_line = std::max(tally->function_line, function_line);
            tally->has_normal_code = true;
            tally->has_fixed_code |= line->has_fixed_code;
            tally->has_unoptimised_code |= body_.style() == LineStyle::unoptimised;
            tally->line.probes.insert(tally->line.probes.end(), line->probes.begin(), line->probes.end());
            if (body_.style() == LineStyle::unoptimised || line->copy == no_copy || !line->hits.covered()) continue;
            const bool is_last = line + 1 == evidence_.end() || line[1].copy != line->copy;
            const uint32_t next = is_last ? UINT32_MAX : line[1].line;
            if (next > line->line + 1) line->file->codeless_stretches.emplace(function_line, line->line, next);
        }
        for (auto first = by_function.begin(); first != by_function.end();) {
            LineTally* tally = first->first.first;
            Hits busiest;
            for (; first != by_function.end() && first->first.first == tally; ++first)
                keep_busiest(busiest, first->second);
            tally->line.hits.add(busiest);
        }
    }

    void keep_code() const {
        const uint32_t binary = body_.scan().index;
        for (const SourceRow& row : body_.rows()) {
            if (row.file == nullptr || row.row.size == 0 || !row.file->lines.contains(row.row.line)) continue;
            LineTally* tally = body_.tally_of(*row.file, row.row.line);
            if (tally == nullptr) continue;
            std::vector<CodeSpan>& code = tally->line.code;
            if (!code.empty() && code.back().binary == binary && code.back().end == row.address()) {
                code.back().end = row.end();
            } else {
                code.push_back({binary, row.address(), row.end()});
            }
        }
    }

    const FunctionBody& body_;
    const MeasuredCode& code_;
    const disasm::FunctionGraph& graph_;
    std::vector<RowEvidence> evidence_;
    std::vector<std::optional<Hits>> copy_hits_;  // these two are indexed like the body's copies
    std::vector<std::vector<LineProbe>> copy_probes_;
};

}  // namespace

void tally_lines(const FunctionBody& body, bool counts_calls) { LineCounter(body).run(counts_calls); }

}  // namespace cstrace::analysis
