#include "analysis/coverage/scan/function_body.h"

#include <algorithm>

namespace cstrace::analysis {
namespace {

// Reads each unbroken stretch of code whole, since only that shows the IT blocks in it.
std::vector<disasm::Instruction> code_of_rows(const disasm::Image& image, const std::vector<SourceRow>& rows) {
    std::vector<disasm::Instruction> code;
    for (auto first = rows.begin(); first != rows.end();) {
        auto last = first;
        while (last + 1 != rows.end() && last[1].address() <= last->end()) ++last;
        const std::vector<disasm::Instruction> more = disasm::instructions_in(image, first->address(), last->end());
        code.insert(code.end(), more.begin(), more.end());
        first = last + 1;
    }
    return code;
}

}  // namespace

FunctionBody::FunctionBody(const BinaryScan& scan, BodyOutline outline, BodyShare share)
    : outline_(std::move(outline)), code_(scan, code_of_rows(scan.image(), outline_.rows), outline_.entry, share) {
    assign_rows_to_copies();
    uint32_t row = 0;
    row_indices_.reserve(graph().size());
    for (const disasm::Instruction& instruction : graph().code()) {
        while (row + 1 < rows().size() && rows()[row + 1].address() <= instruction.address) ++row;
        row_indices_.push_back(row);
    }
}

// A function comes before the copies that were inlined into it, so the last copy to claim a row is the innermost.
void FunctionBody::assign_rows_to_copies() {
    std::vector<SourceRow>& rows = outline_.rows;
    const auto first_from = [&](uint64_t address) {
        return std::ranges::lower_bound(rows, address, {}, &SourceRow::address);
    };
    for (uint32_t index = 0; index < outline_.copies.size(); ++index) {
        SourceCopy& copy = outline_.copies[index];
        const disasm::FunctionCopy& function = copy.function;
        for (const disasm::AddressRange& range : function.ranges) {
            for (auto row = first_from(range.start); row != rows.end() && row->address() < range.end; ++row) {
                if (row->copy < index) copy.outer = row->copy;
                row->copy = index;
            }
        }
        // Compilers give the prologue to the opening brace, and gcov counts it on the line with the name. Where there
        // is no prologue, Clang starts with the first statement's row, which stays.
        const auto first = first_from(function.entry);
        if (function.inlined || first == rows.end() || first->address() != function.entry) continue;
        const bool is_brace =
            first->file == copy.file && first->row.line >= function.declared.line && !first->row.ends_prologue;
        if (!first->borrowed && !is_brace) continue;
        first->file = copy.file;
        first->borrowed = false;
        first->row.line = function.declared.line;
        first->row.column = 0;
        first->row.is_statement = true;
    }
}

std::span<const SourceRow> FunctionBody::rows_at(Index index) const {
    const uint32_t last = row_indices_[index];
    uint32_t first = last + 1;
    while (first != 0 && rows()[first - 1].address() == graph()[index].address) --first;
    return std::span(rows()).subspan(first, last + 1 - first);
}

uint32_t FunctionBody::copy_that_wrote(const SourceRow& row) const {
    uint32_t best = no_copy;
    for (uint32_t index = row.copy; index != no_copy; index = copies()[index].outer) {
        const uint32_t declared = copies()[index].function.declared.line;
        if (copies()[index].file != row.file) continue;
        if (row.file == nullptr) return index;
        if (declared <= row.row.line && (best == no_copy || declared > copies()[best].function.declared.line))
            best = index;
    }
    return best;
}

std::optional<uint32_t> FunctionBody::line_within(uint32_t copy, const SourceRow& row) const {
    uint32_t inner = copy_that_wrote(row);
    if (inner == copy) return row.row.line;
    if (inner == no_copy) inner = row.copy;
    for (; inner != no_copy; inner = copies()[inner].outer) {
        if (copies()[inner].outer == copy && copies()[inner].function.call_line != 0)
            return copies()[inner].function.call_line;
    }
    return std::nullopt;
}

LineTally* FunctionBody::tally_of(SourceTally& file, uint32_t line) const {
    LineTally& tally = file.lines[line];
    tally.is_loaded |= scan().ran();
    return tally.is_loaded && !scan().ran() ? nullptr : &tally;
}

void tally_function(const BinaryScan& scan, const SourceCopy& copy, Hits calls, uint64_t evidence) {
    const disasm::FunctionCopy& function = copy.function;
    const disasm::Symbol* symbol = function.inlined ? nullptr : scan.image().symbol_at(function.entry);
    if (symbol != nullptr && (symbol->address != function.entry ||
                              (!function.name.empty() && scan.image().debug_info()->is_folded(function.entry))))
        symbol = nullptr;
    // What the compiler calls its copies: "parse.isra.0", "parse.part.0".
    const std::string_view plain_symbol = symbol != nullptr ? symbol->name.substr(0, symbol->name.find('.')) : "";
    const std::string_view name = function.name.empty() ? plain_symbol : function.name;
    if (name.empty() || copy.file == nullptr) return;

    FunctionTally& tally = copy.file->functions[{function.declared.line, name}];
    // DWARF has no mangled name for a function that is local to its file.
    if (!name.starts_with("_Z") && plain_symbol.starts_with("_Z")) tally.symbol = plain_symbol;
    const bool is_later_part = symbol != nullptr && symbol->name.find(".part.") != std::string_view::npos;
    if (!is_later_part) tally.calls.add(calls);
    tally.evidence = std::max({tally.evidence, calls.count, evidence});
}

}  // namespace cstrace::analysis
