#include "analysis/coverage/scan/scan.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "analysis/coverage/scan/folding.h"

namespace cstrace::analysis {
namespace {

// Cold parts, the construction of globals, and thunks.
bool is_compilers_own(std::string_view symbol) {
    constexpr std::array prefixes{"_GLOBAL__", "_Z41__static_init", "__cxx_global", "__tcf_", "_ZT", "OUTLINED_"};
    return symbol.ends_with(".cold") ||
           std::ranges::any_of(prefixes, [&](const char* prefix) { return symbol.starts_with(prefix); });
}

// Cuts one compilation unit into the bodies of its functions.
class UnitScan {
public:
    UnitScan(const BinaryScan& scan, CoverageSources& sources, FoldedBodies& folded, size_t unit)
        : scan_(scan), debug_(*scan.image().debug_info()), sources_(sources), folded_(folded), unit_(unit) {}

    void run() {
        std::vector<std::vector<disasm::LineRow>> folded_sequences;
        table_ = debug_.lines(unit_, [&](auto rows) { folded_sequences.emplace_back(rows.begin(), rows.end()); });
        for (const std::string& path : table_.files) files_.push_back(sources_.find(path));
        std::vector<BodyOutline> bodies = cut_into_bodies(table_.rows);
        for (const auto& rows : folded_sequences) {
            for (BodyOutline& body : cut_into_bodies(rows)) bodies.push_back(std::move(body));
        }
        std::erase_if(bodies, [&](const BodyOutline& body) {
            return std::ranges::none_of(body.rows, &SourceRow::file) && !debug_.is_folded(body.entry);
        });
        if (bodies.empty()) return;

        read_copies();
        std::set<uint64_t> forwarded_to;
        std::erase_if(bodies, [&](BodyOutline& body) { return claim_as_forwarder(body, forwarded_to); });
        for (BodyOutline& body : bodies) {
            body.style = style_;
            if (debug_.is_folded(body.entry) || forwarded_to.contains(body.entry)) {
                claim(std::move(body));
                continue;
            }
            add_copies(body, std::nullopt);
            const FunctionBody function(scan_, std::move(body));
            if (function.graph().size() == 0) continue;
            tally_lines(function);
            tally_decisions(function);
        }
        for (const SourceCopy& copy : copies_) {
            if (!copy.function.inlined && debug_.is_folded(copy.function.entry) && !claimed_.contains(&copy))
                folded_.add_claim_without_lines(copy.function.entry, copy);
        }
    }

private:
    // A body is a symbol's code with its cold part, or a stretch of code that has no symbol.
    std::vector<BodyOutline> cut_into_bodies(std::span<const disasm::LineRow> rows) const {
        std::vector<BodyOutline> bodies;
        std::unordered_map<std::string_view, size_t> by_name;
        size_t current = 0;
        uint64_t end = 0;
        for (const disasm::LineRow& from : rows) {
            if (bodies.empty() || from.address >= end) {
                const disasm::Symbol* symbol = scan_.image().symbol_at(from.address);
                const size_t cold = symbol != nullptr ? symbol->name.find(".cold") : 0;
                current =
                    symbol != nullptr ? by_name.try_emplace(symbol->name.substr(0, cold), bodies.size()).first->second
                    : !bodies.empty() && end == 0 && bodies.back().rows.back().end() == from.address ? bodies.size() - 1
                                                                                                     : bodies.size();
                if (current == bodies.size()) bodies.push_back({from.address});
                if (cold == std::string_view::npos) bodies[current].entry = symbol->address;
                end = symbol != nullptr ? symbol->address + symbol->size : 0;
            }
            std::vector<SourceRow>& all = bodies[current].rows;
            SourceRow row{from, from.line != 0 ? files_[from.file] : nullptr};
            // Clang gives line 0 to code that it merged from several lines, branches included.
            if (from.line == 0) {
                row.borrowed = true;
                if (!all.empty() && all.back().end() == from.address) {
                    row.file = all.back().file;
                    row.row.line = all.back().row.line;
                    row.row.column = all.back().row.column;
                }
            }
            all.push_back(row);
        }
        return bodies;
    }

    // With link-time optimisation, -fdebug-prefix-map may reach the declarations and not the lines, as in Debian.
    SourceTally* declaring_file(std::string_view path) {
        const auto [entry, is_new] = declaring_files_.try_emplace(path);
        if (!is_new) return entry->second;
        const std::vector<std::string>& files = table_.files;
        if (!path.empty() && !path.starts_with('/') && std::ranges::find(files, path) == files.end()) {
            const std::string ending = "/" + std::string(path);
            const auto whole = std::ranges::find_if(files, [&](const auto& one) { return one.ends_with(ending); });
            if (whole != files.end()) path = *whole;
        }
        return entry->second = sources_.find(path);
    }

    void read_copies() {
        disasm::UnitFunctions functions =
            debug_.functions(unit_, [&](std::string_view path) { return declaring_file(path) != nullptr; });
        const auto is_bare_mark = [](const disasm::LineRow& row, const disasm::LineRow& next) {
            return row.size == 0 && row.is_statement && !next.is_statement;
        };
        if (functions.by_gcc && std::ranges::adjacent_find(table_.rows, is_bare_mark) != table_.rows.end()) {
            style_ = LineStyle::marked;
        } else if (functions.optimised) {
            style_ = LineStyle::unmarked;
        }
        by_gcc_ = functions.by_gcc;
        for (disasm::FunctionCopy& function : functions.copies) {
            if (function.declared.line == 0) continue;
            by_start_.emplace(function.ranges.front().start, copies_.size());
            SourceTally* file = declaring_file(function.declared.file);
            copies_.push_back({std::move(function), file});
        }
    }

    // Those that start in the body, in DWARF's order.
    std::vector<const SourceCopy*> copies_in(const BodyOutline& body) const {
        std::vector<size_t> indices;
        for (auto first = body.rows.begin(), last = first; first != body.rows.end(); first = ++last) {
            while (last + 1 != body.rows.end() && last[1].address() <= last->end()) ++last;
            for (auto copy = by_start_.lower_bound(first->address());
                 copy != by_start_.end() && copy->first < last->end(); ++copy)
                indices.push_back(copy->second);
        }
        std::ranges::sort(indices);
        std::vector<const SourceCopy*> copies;
        copies.reserve(indices.size());
        for (const size_t index : indices) copies.push_back(&copies_[index]);
        return copies;
    }

    // For code with lines and no declaration: assembly, GCC's lambdas, a function that GCC merged with its twin, and
    // everything under Clang's -gline-tables-only.
    std::optional<SourceCopy> copy_from_symbol(const BodyOutline& body) const {
        const disasm::Symbol* symbol = scan_.image().symbol_at(body.entry);
        const auto row = std::ranges::lower_bound(body.rows, body.entry, {}, &SourceRow::address);
        if (symbol == nullptr || is_compilers_own(symbol->name) || row == body.rows.end() ||
            row->address() != symbol->address || row->file == nullptr || row->borrowed) {
            return std::nullopt;
        }
        return SourceCopy{{"", {"", row->row.line}, body.entry, {{body.entry, body.entry + symbol->size}}}, row->file};
    }

    // With a `root`, only that function's copies.
    void add_copies(BodyOutline& body, std::optional<uint32_t> root) const {
        for (const SourceCopy* copy : copies_in(body)) {
            if (!root || copy->function.root == *root) body.copies.push_back(*copy);
        }
        // A copy that was inlined at the very start has the first row, which then says nothing of the function itself.
        const auto has_start = [&](const SourceCopy& one) {
            return !one.function.inlined || (!by_gcc_ && one.function.entry == body.entry);
        };
        if (std::ranges::any_of(body.copies, has_start)) return;
        if (std::optional<SourceCopy> own = copy_from_symbol(body))
            body.copies.insert(body.copies.begin(), std::move(*own));
    }

    // Of the functions at one address, the rows belong to the one that is declared last before their first line.
    void claim(BodyOutline body) {
        const SourceRow& first = body.rows.front();
        const SourceCopy* owner = nullptr;
        for (const SourceCopy* copy : copies_in(body)) {
            const uint32_t declared = copy->function.declared.line;
            if (copy->function.inlined || claimed_.contains(copy) || copy->file != first.file) continue;
            if (declared <= first.row.line && (owner == nullptr || declared > owner->function.declared.line))
                owner = copy;
        }
        claimed_.insert(owner);
        add_copies(body, owner != nullptr ? owner->function.root : 0);
        if (body.copies.empty()) body.copies.push_back({{.entry = body.entry}});
        folded_.add_claim(std::move(body));
    }

    // GCC may leave one of two identical functions as a jump to the other, and then describes none of its code.
    bool claim_as_forwarder(const BodyOutline& body, std::set<uint64_t>& forwarded_to) {
        constexpr uint64_t longest = 12;  // a landing pad for BTI, the jump, and padding
        if (!by_gcc_ || style_ == LineStyle::unoptimised || body.rows.back().end() - body.entry > longest ||
            !copies_in(body).empty())
            return false;
        const std::optional<SourceCopy> own = copy_from_symbol(body);
        const std::vector<disasm::Instruction> code =
            disasm::instructions_in(scan_.image(), body.entry, body.rows.back().end());
        const auto jump =
            std::ranges::find_if(code, [](const disasm::Instruction& one) { return one.word != 0xd503245f; });  // BTI C
        if (!own || jump == code.end() || jump->branch.flow != disasm::Flow::jump || jump->branch.indirect ||
            jump->branch.conditional)
            return false;
        const auto [first, end] = by_start_.equal_range(jump->branch.target);
        if (std::all_of(first, end, [&](const auto& copy) { return copies_[copy.second].function.inlined; }))
            return false;
        SourceCopy function = *own;
        function.function.name = scan_.image().symbol_at(body.entry)->name;
        folded_.add_claim_without_lines(jump->branch.target, std::move(function), body.entry);
        forwarded_to.insert(jump->branch.target);
        return true;
    }

    const BinaryScan& scan_;
    const disasm::DebugInfo& debug_;
    CoverageSources& sources_;
    FoldedBodies& folded_;
    size_t unit_;
    disasm::LineTable table_;
    std::vector<SourceTally*> files_;  // indexed like the table's
    LineStyle style_ = LineStyle::unoptimised;
    bool by_gcc_ = false;
    std::vector<SourceCopy> copies_;
    std::multimap<uint64_t, size_t> by_start_;
    std::set<const SourceCopy*> claimed_;
    std::unordered_map<std::string_view, SourceTally*> declaring_files_;
};

void add_bare_function(const BinaryScan& scan, std::string_view name, uint64_t start, uint64_t end,
                       std::vector<BareFunction>& functions) {
    if (name.ends_with("@plt") || name == ".plt" || name == ".iplt") return;
    std::vector<disasm::Instruction> instructions = disasm::instructions_in(scan.image(), start, end);
    if (instructions.empty()) return;
    BareFunction function{name, {scan.index, instructions.front().address, instructions.back().end()}};
    function.calls = scan.calls_to(function.code.start);
    function.ran = scan.binary.counts.any_in(start, end);
    const MeasuredCode code(scan, std::move(instructions), function.code.start);
    for (CodeDecision& found : code.decisions()) function.decisions.push_back(std::move(found.decision));
    const bool is_padding = name.empty() && function.decisions.empty();
    if (!is_padding) functions.push_back(std::move(function));
}

}  // namespace

void tally_sources(const BinaryScan& scan, CoverageSources& sources, std::vector<std::string>& warnings) {
    FoldedBodies folded(scan);
    const size_t units = scan.image().debug_info()->unit_count();
    for (size_t unit = 0; unit < units; ++unit) UnitScan(scan, sources, folded, unit).run();
    folded.tally(warnings);
}

std::vector<BareFunction> find_bare_functions(const BinaryScan& scan) {
    std::vector<BareFunction> functions;
    const std::span<const disasm::Symbol> symbols = scan.image().symbols();
    for (const disasm::Segment& segment : scan.image().segments()) {
        if (!segment.executable) continue;
        const uint64_t end = segment.address + segment.bytes.size();
        uint64_t address = segment.address;
        auto symbol = std::ranges::lower_bound(symbols, address, {}, &disasm::Symbol::address);
        for (; symbol != symbols.end() && symbol->address < end; ++symbol) {
            add_bare_function(scan, "", address, symbol->address, functions);
            address = symbol->address + symbol->size;
            add_bare_function(scan, symbol->name, symbol->address, address, functions);
        }
        add_bare_function(scan, "", address, end, functions);
    }
    return functions;
}

}  // namespace cstrace::analysis
