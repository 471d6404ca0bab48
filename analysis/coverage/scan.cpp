#include "analysis/coverage/scan.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <unordered_map>

#include "disasm/dwarf/debug_info.h"
#include "disasm/instructions.h"

namespace cstrace::analysis {
namespace {

// Whether the code at `address` goes straight to reporting a smashed stack.
bool reports_smashed_stack(const disasm::Image& image, disasm::Isa isa, uint64_t address) {
    constexpr int most_steps = 10;  // it may first save registers, for the sake of the unwind tables
    for (int step = 0; step < most_steps; ++step) {
        const disasm::Instruction next = disasm::read_instruction(isa, image.code_at(address), address);
        if (next.size == 0 || next.branch.conditional || next.branch.indirect) return false;
        if (next.branch.flow == disasm::Flow::call) {
            const disasm::Symbol* callee = image.symbol_at(next.branch.target);
            return callee != nullptr && callee->name.starts_with("__stack_chk_fail");
        }
        address = next.branch.flow == disasm::Flow::jump ? next.branch.target : next.end();
    }
    return false;
}

bool is_stack_check(const disasm::Image& image, const disasm::Instruction& branch) {
    return reports_smashed_stack(image, branch.isa, branch.end()) ||
           (!branch.branch.indirect && reports_smashed_stack(image, branch.isa, branch.branch.target));
}

// Unoptimised, GCC up to 12 starts the constructors of a file's globals with two tests that always go one way.
bool is_initialiser_check(const disasm::Symbol& function, uint64_t address) {
    constexpr uint64_t end_of_tests = 48;
    return function.name == "_Z41__static_initialization_and_destruction_0ii" &&
           address - function.address < end_of_tests;
}

// Cold parts, the construction of globals, and thunks.
bool is_compilers_own(std::string_view symbol) {
    constexpr std::array prefixes{"_GLOBAL__", "_Z41__static_init", "__cxx_global", "__tcf_", "_ZT", "OUTLINED_"};
    return symbol.ends_with(".cold") ||
           std::ranges::any_of(prefixes, [&](const char* prefix) { return symbol.starts_with(prefix); });
}

// A decoder that takes a branch in an IT block for an unconditional one still tells how often it was taken.
decode::BranchCount outcomes_at(const BinaryScan& scan, uint64_t address) {
    const uint64_t runs = scan.binary.counts.at(address);
    if (runs == 0) return {address};
    const auto& branches = scan.profile.branches;
    const auto counted = std::ranges::lower_bound(branches, address, {}, &decode::BranchCount::address);
    if (counted != branches.end() && counted->address == address) return *counted;
    uint64_t taken = 0;
    auto edge = std::ranges::lower_bound(scan.profile.edges, address, {}, &decode::EdgeCount::from);
    for (; edge != scan.profile.edges.end() && edge->from == address; ++edge) taken += edge->count;
    return {address, taken, runs - std::min(runs, taken)};
}

std::optional<BranchCoverage> branch_to_cover(const BinaryScan& scan, const disasm::Instruction& instruction) {
    if (!instruction.branch.conditional) return std::nullopt;
    const disasm::Image& image = *scan.binary.image;
    if (!scan.options.keep_stack_checks && is_stack_check(image, instruction)) return std::nullopt;
    const decode::BranchCount counts = outcomes_at(scan, instruction.address);
    BranchCoverage branch{
        .binary = scan.index, .address = instruction.address, .taken = {counts.taken}, .not_taken = {counts.not_taken}};
    if (const disasm::Symbol* function = image.symbol_at(instruction.address)) {
        if (is_initialiser_check(*function, instruction.address)) return std::nullopt;
        branch.function = function->name;
        branch.offset = instruction.address - function->address;
    }
    return branch;
}

// A loop may start at a function's first instruction, and the profile has told those runs from calls.
uint64_t calls_to(const BinaryScan& scan, uint64_t address) {
    const auto& functions = scan.profile.functions;
    const auto found = std::ranges::lower_bound(functions, address, {}, &decode::FunctionCount::address);
    return found != functions.end() && found->address == address ? found->calls : scan.binary.counts.at(address);
}

// Tallies the lines, functions and branches of one compilation unit.
class UnitScan {
public:
    UnitScan(const BinaryScan& scan, CoverageSources& sources, size_t unit)
        : scan_(scan), image_(*scan.binary.image), sources_(sources), unit_(unit) {}

    void run() {
        const disasm::LineTable table = image_.debug_info()->lines(unit_);
        read_rows(table);
        if (std::ranges::none_of(rows_, &Row::file)) return;
        read_copies(table);
        take_copies_from_symbols();
        count_lines();
        count_functions();
        count_branches();
        if (scan_.options.keep_code) keep_code();
    }

private:
    static constexpr uint32_t no_copy = ~uint32_t{0};

    struct Row {
        uint64_t address = 0;
        uint64_t end = 0;
        SourceTally* file = nullptr;  // null if it is left out
        uint32_t line = 0;
        uint32_t copy = no_copy;  // the innermost function copy that holds the row
        bool is_statement = false;
        bool borrowed = false;  // has line 0 and takes the previous row's line, for its branches only
    };
    struct Copy {
        disasm::FunctionCopy function;
        SourceTally* file = nullptr;
        uint32_t outer = no_copy;
        uint64_t busiest_line = 0;
    };

    std::vector<Row>::iterator first_row_from(uint64_t address) {
        return std::ranges::lower_bound(rows_, address, {}, &Row::address);
    }

    void read_rows(const disasm::LineTable& table) {
        std::vector<std::optional<SourceTally*>> files(table.files.size());
        rows_.reserve(table.rows.size());
        for (const disasm::LineRow& from : table.rows) {
            Row row{from.address, from.address + from.size, nullptr, from.line, no_copy, from.is_statement};
            if (from.line != 0) {
                std::optional<SourceTally*>& file = files[from.file];
                row.file = file ? *file : file.emplace(sources_.find(table.files[from.file]));
            } else if (!rows_.empty() && rows_.back().end == row.address) {
                // Clang gives line 0 to code that it merged from several lines, branches included.
                row = {row.address, row.end, rows_.back().file, rows_.back().line, no_copy, false, true};
            }
            rows_.push_back(row);
        }
    }

    // With link-time optimisation, -fdebug-prefix-map may reach the declarations and not the lines, as in Debian.
    SourceTally* declaring_file(const disasm::LineTable& table, std::string_view path) {
        const auto [entry, is_new] = declaring_files_.try_emplace(path);
        if (!is_new) return entry->second;
        if (!path.empty() && !path.starts_with('/') && std::ranges::find(table.files, path) == table.files.end()) {
            const std::string ending = "/" + std::string(path);
            const auto whole =
                std::ranges::find_if(table.files, [&](const auto& one) { return one.ends_with(ending); });
            if (whole != table.files.end()) path = *whole;
        }
        return entry->second = sources_.find(path);
    }

    // Gives the rows in the ranges of `function` to a new copy. DWARF lists a function before the copies inlined into
    // it, so the last copy to claim a row is the innermost. A function that is known only by its symbol comes after its
    // inlined copies, and passes `keeps_inlined` to leave their rows alone.
    void add_copy(disasm::FunctionCopy function, SourceTally* file, bool keeps_inlined = false) {
        Copy copy{.file = file};
        for (const disasm::AddressRange& range : function.ranges) {
            for (auto row = first_row_from(range.start); row != rows_.end() && row->address < range.end; ++row) {
                if (row->copy != no_copy && keeps_inlined) continue;
                if (row->copy < copies_.size()) copy.outer = row->copy;
                row->copy = copies_.size();
            }
        }
        // Compilers give the prologue to the opening brace, and gcov counts it on the line with the name.
        const auto first = first_row_from(function.entry);
        const bool has_prologue = !function.inlined && first != rows_.end() && first->address == function.entry;
        if (has_prologue && (first->borrowed || (first->file == file && first->line >= function.declared.line))) {
            *first = {first->address, first->end, file, function.declared.line, first->copy, true};
        }
        copy.function = std::move(function);
        copies_.push_back(std::move(copy));
    }

    void read_copies(const disasm::LineTable& table) {
        const auto wanted = [&](std::string_view path) { return declaring_file(table, path) != nullptr; };
        for (disasm::FunctionCopy& function : image_.debug_info()->functions(unit_, wanted)) {
            SourceTally* file = declaring_file(table, function.declared.file);
            if (function.declared.line != 0) add_copy(std::move(function), file);
        }
    }

    // For code with lines and no declaration: assembly, GCC's lambdas, a function that it merged with its twin, and
    // everything under -gsplit-dwarf or Clang's -gline-tables-only.
    void take_copies_from_symbols() {
        for (const Row& row : rows_) {
            if (row.file == nullptr || row.borrowed || row.copy != no_copy) continue;
            const disasm::Symbol* symbol = image_.symbol_at(row.address);
            if (symbol == nullptr || symbol->address != row.address || is_compilers_own(symbol->name)) continue;
            add_copy({"", {"", row.line}, row.address, {{row.address, row.address + symbol->size}}}, row.file, true);
        }
    }

    // The function copy whose source holds the row's line. That need not be the innermost copy at the row's address:
    // in `x = f(y);` with f inlined, the caller's statement starts at the same address as f's first one.
    uint32_t copy_that_wrote(const Row& row) const {
        uint32_t best = no_copy;
        for (uint32_t index = row.copy; index != no_copy; index = copies_[index].outer) {
            const uint32_t declared = copies_[index].function.declared.line;
            if (copies_[index].file != row.file || declared > row.line) continue;
            if (best == no_copy || declared > copies_[best].function.declared.line) best = index;
        }
        return best;
    }

    // A line ran as often as its busiest statement, added over the copies of its function. Instructions that are not
    // marked as statements count only on a line that has none, since the optimiser moves them out of their conditions.
    void count_lines() {
        struct Sample {
            SourceTally* file;
            uint32_t line;
            bool is_spare;
            uint32_t function_line;
            uint32_t copy;
            uint64_t count;

            auto order() const { return std::tie(file, line, is_spare, function_line, copy, count); }
        };
        std::vector<Sample> samples;
        for (const Row& row : rows_) {
            if (row.file == nullptr || row.borrowed || (row.end == row.address && !row.is_statement)) continue;
            if (!disasm::isa_at(image_, row.address)) continue;
            const uint32_t copy = copy_that_wrote(row);
            const uint32_t function_line = copy == no_copy ? 0 : copies_[copy].function.declared.line;
            const bool is_entry = copy != no_copy && !copies_[copy].function.inlined && row.line == function_line &&
                                  row.address == copies_[copy].function.entry;
            const uint64_t count = is_entry ? calls_to(scan_, row.address) : scan_.binary.counts.at(row.address);
            samples.push_back({row.file, row.line, !row.is_statement, function_line, copy, count});
        }
        std::ranges::sort(samples, {}, &Sample::order);
        for (auto first = samples.begin(); first != samples.end();) {
            const auto end = std::find_if(first, samples.end(), [&](const Sample& one) {
                return one.file != first->file || one.line != first->line;
            });
            uint64_t line_count = 0;
            uint64_t function_count = 0;
            for (auto sample = first; sample != end && sample->is_spare == first->is_spare; ++sample) {
                if (sample != first && sample->function_line != sample[-1].function_line) function_count = 0;
                const bool busiest_of_copy =
                    sample + 1 == end || sample[1].copy != sample->copy || sample[1].is_spare != sample->is_spare;
                if (!busiest_of_copy) continue;
                function_count += sample->count;
                line_count = std::max(line_count, function_count);
                if (sample->copy == no_copy) continue;
                copies_[sample->copy].busiest_line = std::max(copies_[sample->copy].busiest_line, sample->count);
            }
            first->file->lines[first->line].count += line_count;
            first = end;
        }
    }

    void count_functions() {
        for (const Copy& copy : copies_) {
            const disasm::FunctionCopy& function = copy.function;
            const disasm::Symbol* symbol = function.inlined ? nullptr : image_.symbol_at(function.entry);
            if (symbol != nullptr && symbol->address != function.entry) symbol = nullptr;
            // What the compiler calls its copies: "parse.isra.0", "parse.part.0".
            const std::string_view plain_symbol =
                symbol != nullptr ? symbol->name.substr(0, symbol->name.find('.')) : "";
            const std::string_view name = function.name.empty() ? plain_symbol : function.name;
            if (name.empty()) continue;

            SourceTally::Function& tally = copy.file->functions[{function.declared.line, name}];
            // DWARF has no mangled name for a function that is local to its file.
            if (!name.starts_with("_Z") && plain_symbol.starts_with("_Z")) tally.symbol = plain_symbol;
            const bool is_later_part = symbol != nullptr && symbol->name.find(".part.") != std::string_view::npos;
            const uint64_t calls =
                function.inlined ? scan_.binary.counts.at(function.entry) : calls_to(scan_, function.entry);
            if (!is_later_part) tally.calls += calls;
            tally.evidence = std::max({tally.evidence, calls, copy.busiest_line});
        }
    }

    // The line of the statement that starts at `address`, or else of the row that holds `address`. 0 if that is the
    // line of `from`, or in another file.
    uint32_t line_reached(const Row& from, uint64_t address) {
        auto row = first_row_from(address);
        auto statement = row;
        while (statement != rows_.end() && statement->address == address && !statement->is_statement) ++statement;
        if (statement != rows_.end() && statement->address == address) {
            row = statement;
        } else if (statement != rows_.begin() && address < statement[-1].end) {
            row = statement - 1;
        } else {
            return 0;
        }
        return row->file == from.file && row->line != from.line && !row->borrowed ? row->line : 0;
    }

    void add_branch(const Row& row, const disasm::Instruction& instruction) {
        std::optional<BranchCoverage> branch = branch_to_cover(scan_, instruction);
        if (!branch) return;
        if (!instruction.branch.indirect) branch->taken.next_line = line_reached(row, instruction.branch.target);
        branch->not_taken.next_line = line_reached(row, instruction.end());
        row.file->lines[row.line].branches.push_back(*branch);
    }

    // Reads each unbroken stretch of code whole, since only that shows the IT blocks in it.
    void count_branches() {
        for (auto first = rows_.begin(); first != rows_.end();) {
            auto last = first;
            while (last + 1 != rows_.end() && last[1].address <= last->end) ++last;
            const uint64_t end = last->end;
            if (std::any_of(first, last + 1, [](const Row& row) { return row.file != nullptr; })) {
                auto row = first;
                for (const disasm::Instruction& instruction : disasm::instructions_in(image_, first->address, end)) {
                    while (instruction.address >= row->end) ++row;
                    if (row->file != nullptr) add_branch(*row, instruction);
                }
            }
            first = last + 1;
        }
    }

    void keep_code() {
        for (const Row& row : rows_) {
            if (row.file == nullptr || row.address == row.end) continue;
            const auto line = row.file->lines.find(row.line);
            if (line == row.file->lines.end()) continue;
            std::vector<CodeSpan>& code = line->second.code;
            if (!code.empty() && code.back().binary == scan_.index && code.back().end == row.address) {
                code.back().end = row.end;
            } else {
                code.push_back({scan_.index, row.address, row.end});
            }
        }
    }

    const BinaryScan& scan_;
    const disasm::Image& image_;
    CoverageSources& sources_;
    size_t unit_;
    std::vector<Row> rows_;
    std::vector<Copy> copies_;
    std::unordered_map<std::string_view, SourceTally*> declaring_files_;
};

void add_bare_function(const BinaryScan& scan, std::string_view name, uint64_t start, uint64_t end,
                       std::vector<BareFunction>& functions) {
    if (name.ends_with("@plt") || name == ".plt" || name == ".iplt") return;
    const std::vector<disasm::Instruction> instructions = disasm::instructions_in(*scan.binary.image, start, end);
    if (instructions.empty()) return;
    BareFunction function{name, {scan.index, instructions.front().address, instructions.back().end()}};
    function.calls = calls_to(scan, function.code.start);
    function.ran = scan.binary.counts.any_in(start, end);
    for (const disasm::Instruction& instruction : instructions) {
        if (const auto branch = branch_to_cover(scan, instruction)) function.branches.push_back(*branch);
    }
    const bool is_padding = name.empty() && function.branches.empty();
    if (!is_padding) functions.push_back(std::move(function));
}

}  // namespace

void tally_sources(const BinaryScan& scan, CoverageSources& sources) {
    const size_t units = scan.binary.image->debug_info()->unit_count();
    for (size_t unit = 0; unit < units; ++unit) UnitScan(scan, sources, unit).run();
}

std::vector<BareFunction> find_bare_functions(const BinaryScan& scan) {
    std::vector<BareFunction> functions;
    const std::span<const disasm::Symbol> symbols = scan.binary.image->symbols();
    for (const disasm::Segment& segment : scan.binary.image->segments()) {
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
