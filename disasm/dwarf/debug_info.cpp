#include "disasm/dwarf/debug_info.h"

#include <elfutils/libdwelf.h>

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "base/text.h"
#include "disasm/dwarf/entries.h"
#include "disasm/elf/aliases.h"
#include "disasm/elf/elf_file.h"

namespace cstrace::disasm {
namespace {

using DwarfHandle = std::unique_ptr<Dwarf, int (*)(Dwarf*)>;

DwarfHandle open_dwarf(const ElfFile& file) {
    file.unpack_zstd_sections();
    return {dwarf_begin_elf(file.handle(), DWARF_C_READ, nullptr), dwarf_end};
}

// Old linkers compress .debug_NAME into .zdebug_NAME, which libdw has unpacked by now.
const ElfSection* debug_section(const ElfFile& file, std::string_view name) {
    const ElfSection* plain = file.section(fmt::format(".debug_{}", name));
    return plain != nullptr ? plain : file.section(fmt::format(".zdebug_{}", name));
}

LineSections line_sections(const ElfFile& file) {
    return {file.contents(debug_section(file, "line")), file.contents(debug_section(file, "line_str")),
            file.contents(debug_section(file, "str"))};
}

// GCC lists its options, and the last -O counts.
bool names_optimisation(std::string_view producer) {
    const size_t option = producer.rfind(" -O");
    return option != std::string_view::npos && !producer.substr(option).starts_with(" -O0");
}

bool has_addresses(Dwarf_Die& die) {
    return dwarf_hasattr(&die, DW_AT_low_pc) != 0 || dwarf_hasattr(&die, DW_AT_ranges) != 0;
}

std::vector<AddressRange> stated_ranges(Dwarf_Die& die) {
    std::vector<AddressRange> ranges;
    Dwarf_Addr base = 0;
    AddressRange range;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(&die, at, &base, &range.start, &range.end)) > 0;) {
        if (range.start < range.end) ranges.push_back(range);
    }
    return ranges;
}

struct NoScope {};

}  // namespace

struct DebugInfo::State {
    struct Unit {
        Dwarf_Die die;
        std::optional<LineTable> lines;  // kept only for line_at()
        // Callees by the address after the call, or with the lowest bit set, by that of the call.
        std::optional<std::unordered_map<uint64_t, std::string_view>> callees;
    };
    // Linkers move the description of what they discard to address 0, where firmware has real code too.
    struct CodeAtZero {
        size_t unit = 0;
        std::string_view name;  // empty for assembly
        uint32_t first_line = 0;
        uint64_t size = 0;
    };
    struct Scope {
        uint32_t root = 0;
        bool is_wanted = false;
        bool is_discarded = false;
    };
    struct UnitRange {
        AddressRange range;
        size_t unit = 0;
    };

    std::shared_ptr<const ElfFile> file;
    std::shared_ptr<const ElfFile> common_file;
    std::string missing_common_file;
    std::string missing_split_file;
    DwarfHandle common_dwarf{nullptr, dwarf_end};
    DwarfHandle dwarf{nullptr, dwarf_end};
    std::vector<AddressRange> code;
    std::vector<Unit> units;
    std::vector<UnitRange> unit_ranges;  // by start
    std::unordered_map<Dwarf_CU*, std::vector<std::string>> file_names;
    std::optional<CodeAtZero> code_at_zero;
    std::optional<FunctionAliases> loaded_aliases;

    const FunctionAliases& aliases() { return loaded_aliases ? *loaded_aliases : loaded_aliases.emplace(*file); }

    bool is_live(uint64_t address) const {
        return std::ranges::any_of(code,
                                   [&](const AddressRange& one) { return address >= one.start && address < one.end; });
    }

    std::vector<AddressRange> ranges_of(Dwarf_Die& die, bool may_be_at_zero) const {
        std::vector<AddressRange> ranges = stated_ranges(die);
        std::erase_if(ranges, [&](const AddressRange& one) {
            return !is_live(one.start) || (one.start == 0 && !may_be_at_zero);
        });
        return ranges;
    }

    // With -gsplit-dwarf, the binary holds only a unit's ranges and lines. Its entries are in a .dwo file.
    Dwarf_Die entries_of(Dwarf_Die& unit) {
        uint8_t type = 0;
        dwarf_cu_info(unit.cu, nullptr, &type, nullptr, nullptr, nullptr, nullptr, nullptr);
        if (type != DW_UT_skeleton) return unit;
        Dwarf_Die split{};
        dwarf_cu_info(unit.cu, nullptr, nullptr, nullptr, &split, nullptr, nullptr, nullptr);
        if (split.cu == nullptr) {
            for (const unsigned name : {DW_AT_dwo_name, DW_AT_GNU_dwo_name}) {
                if (missing_split_file.empty()) missing_split_file = text_of(unit, name);
            }
            return unit;
        }
        if (!file_names.contains(split.cu)) file_names[split.cu] = read_lines(unit, nullptr).files;
        return split;
    }

    LineTable read_lines(Dwarf_Die& unit, const SequenceFilter& keeps) const {
        const std::optional<uint64_t> offset = number_of(unit, DW_AT_stmt_list);
        if (!offset) return {};
        const bool is_common = common_dwarf && dwarf_cu_getdwarf(unit.cu) == common_dwarf.get();
        return read_line_table(line_sections(is_common ? *common_file : *file), *offset, text_of(unit, DW_AT_comp_dir),
                               keeps);
    }

    std::optional<size_t> unit_at(uint64_t address) const {
        const auto start = [](const UnitRange& one) { return one.range.start; };
        const auto after = std::ranges::upper_bound(unit_ranges, address, {}, start);
        if (after == unit_ranges.begin() || address >= std::prev(after)->range.end) return std::nullopt;
        return std::prev(after)->unit;
    }

    // After link-time optimisation or dwz, DW_AT_decl_file may come from another unit, and indexes that unit's files.
    std::string_view declaring_file(Dwarf_Die& die) {
        Dwarf_Attribute attribute;
        Dwarf_Word index = 0;
        if (dwarf_formudata(dwarf_attr_integrate(&die, DW_AT_decl_file, &attribute), &index) != 0) return {};
        const auto [entry, is_new] = file_names.try_emplace(attribute.cu);
        Dwarf_Die unit;
        if (is_new &&
            dwarf_cu_die(attribute.cu, &unit, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr) != nullptr) {
            entry->second = read_lines(unit, nullptr).files;
        }
        return index < entry->second.size() ? entry->second[index] : std::string_view();
    }

    // A definition with no code of its own, whose symbol is on another function's.
    void add_folded_function(Dwarf_Die& die, const Scope& scope, std::vector<FunctionCopy>& all) {
        if (aliases().empty() || dwarf_hasattr(&die, DW_AT_declaration) != 0) return;
        const std::string_view name = function_name(die);
        for (const Symbol& symbol : aliases().named(name)) {
            const SourceLine declared{declaring_file(die),
                                      static_cast<uint32_t>(number_of(die, DW_AT_decl_line).value_or(0))};
            all.push_back({name,
                           declared,
                           symbol.address,
                           {{symbol.address, symbol.address + symbol.size}},
                           false,
                           0,
                           scope.root});
        }
    }

    void add_function(size_t unit, Dwarf_Die& die, const std::function<bool(std::string_view)>& wanted, Scope& scope,
                      std::vector<FunctionCopy>& all) {
        FunctionCopy copy{.inlined = dwarf_tag(&die) == DW_TAG_inlined_subroutine, .root = scope.root};
        if (has_addresses(die)) {
            const bool may_be_at_zero =
                code_at_zero && code_at_zero->unit == unit &&
                (copy.inlined || code_at_zero->name.empty() || code_at_zero->name == function_name(die));
            copy.ranges = ranges_of(die, may_be_at_zero);
        }
        if (!copy.inlined) {
            const uint64_t start = copy.ranges.empty() ? 0 : copy.ranges.front().start;
            scope.is_discarded = copy.ranges.empty() || (unit_at(start) != unit && !aliases().is_shared(start));
            if (copy.ranges.empty()) add_folded_function(die, scope, all);
        }
        if (scope.is_discarded || copy.ranges.empty()) return;
        copy.declared.file = declaring_file(die);
        const bool is_in_wanted = std::exchange(scope.is_wanted, wanted(copy.declared.file)) && copy.inlined;
        if (!scope.is_wanted && !is_in_wanted) return;
        copy.declared.line = number_of(die, DW_AT_decl_line).value_or(0);
        copy.call_line = is_in_wanted ? number_of(die, DW_AT_call_line).value_or(0) : 0;
        copy.name = function_name(die);
        if (dwarf_entrypc(&die, &copy.entry) != 0 || !is_live(copy.entry)) copy.entry = copy.ranges.front().start;
        all.push_back(std::move(copy));
    }

    // Of the sequences at address 0, that of a function is the one that starts soonest after its declaration.
    uint32_t first_line_at_zero(Dwarf_Die& unit, uint64_t declared) const {
        uint32_t first = 0;
        read_lines(unit, [&](std::span<const LineRow> rows) {
            const uint32_t line = rows.front().line;
            if (rows.front().address == 0 && line >= declared && (first == 0 || line < first)) first = line;
            return false;
        });
        return first;
    }

    // Only the symbol table tells what is really at address 0.
    void find_code_at_zero() {
        std::vector<ElfSymbol> symbols;
        const ElfSymbolTable table = file->symbol_table();
        for (size_t index = 1; index < table.size(); ++index) {
            const ElfSymbol symbol = table[index];
            const bool is_label = symbol.type == STT_NOTYPE && !symbol.name.starts_with('$');
            if (symbol.value <= 1 && symbol.section != nullptr && symbol.section->is_code() &&
                (symbol.type == STT_FUNC || is_label))
                symbols.push_back(symbol);
        }
        for (size_t unit = 0; unit < units.size() && !symbols.empty(); ++unit) {
            Dwarf_Die& die = units[unit].die;
            const auto is_at_zero = [](Dwarf_Die& one) {
                return std::ranges::count(stated_ranges(one), 0U, &AddressRange::start) != 0;
            };
            if (!is_at_zero(die)) continue;
            bool has_function = false;
            walk_code_entries<NoScope>(entries_of(die), [&](Dwarf_Die& entry, int tag, NoScope&) {
                if (tag != DW_TAG_subprogram || !is_at_zero(entry)) return;
                has_function = true;
                const std::string_view name = function_name(entry);
                for (const ElfSymbol& symbol : symbols) {
                    if (!is_symbol_of(symbol.name, name) || (code_at_zero && !code_at_zero->name.empty())) continue;
                    code_at_zero = {unit, name, first_line_at_zero(die, number_of(entry, DW_AT_decl_line).value_or(0)),
                                    symbol.size};
                }
            });
            if (!has_function && !code_at_zero) code_at_zero = {unit};
        }
    }

    void index_units() {
        Dwarf_Die die;
        uint8_t type = 0;
        for (Dwarf_CU* unit = nullptr; dwarf_get_units(dwarf.get(), unit, &unit, nullptr, &type, &die, nullptr) == 0;) {
            if (type == DW_UT_compile || type == DW_UT_skeleton) units.push_back({die});
        }
        if (is_live(0)) find_code_at_zero();
        for (size_t unit = 0; unit < units.size(); ++unit) {
            for (const AddressRange& range : ranges_of(units[unit].die, code_at_zero && code_at_zero->unit == unit)) {
                if (range.start != 0 || range.end >= code_at_zero->size) unit_ranges.push_back({range, unit});
            }
        }
        // Of the units that describe one copy of a template, the first is the one whose code the linker kept.
        const auto start = [](const UnitRange& one) { return one.range.start; };
        std::ranges::stable_sort(unit_ranges, {}, start);
        const auto repeats = [&](const UnitRange& one, const UnitRange& next) { return start(one) == start(next); };
        unit_ranges.erase(std::unique(unit_ranges.begin(), unit_ranges.end(), repeats), unit_ranges.end());
    }
};

bool DebugInfo::is_in(const ElfFile& file) {
    const ElfSection* lines = debug_section(file, "line");
    return lines != nullptr && lines->header.sh_type != SHT_NOBITS && debug_section(file, "info") != nullptr;
}

DebugInfo::DebugInfo(std::shared_ptr<const ElfFile> file, const FindCommonFile& find_common_file)
    : state_(std::make_unique<State>()) {
    State& state = *state_;
    state.file = std::move(file);
    state.dwarf = open_dwarf(*state.file);
    if (!state.dwarf || line_sections(*state.file).lines.empty()) {
        const bool packed = (debug_section(*state.file, "line")->header.sh_flags & SHF_COMPRESSED) != 0;
        fail("cannot read the debug information in {}: {}", state.file->path(),
             packed ? "this libdw cannot unpack it; run objcopy --decompress-debug-sections" : dwarf_errmsg(-1));
    }
    const char* name = nullptr;
    const void* id = nullptr;
    if (const ssize_t size = dwelf_dwarf_gnu_debugaltlink(state.dwarf.get(), &name, &id); size > 0) {
        state.common_file = find_common_file(name, to_hex(Bytes(static_cast<const uint8_t*>(id), size)));
        if (state.common_file) state.common_dwarf = open_dwarf(*state.common_file);
        if (state.common_dwarf) dwarf_setalt(state.dwarf.get(), state.common_dwarf.get());
        if (!state.common_dwarf) state.missing_common_file = name;
    }
    for (const ElfSection& section : state.file->sections()) {
        if (section.is_code())
            state.code.push_back({section.header.sh_addr, section.header.sh_addr + section.header.sh_size});
    }
    state.index_units();
}

DebugInfo::~DebugInfo() = default;

size_t DebugInfo::unit_count() const { return state_->units.size(); }

bool DebugInfo::describes_code() const { return !state_->unit_ranges.empty(); }

LineTable DebugInfo::lines(size_t unit, const std::function<void(std::span<const LineRow>)>& on_folded) const {
    std::unordered_set<uint64_t> starts;
    return state_->read_lines(state_->units[unit].die, [&](std::span<const LineRow> rows) {
        const uint64_t start = rows.front().address;
        if (start == 0) {
            const std::optional<State::CodeAtZero>& real = state_->code_at_zero;
            if (!real || (real->first_line != 0 && real->first_line != rows.front().line)) return false;
        }
        if (state_->unit_at(start) == unit && starts.insert(start).second) return true;
        if (on_folded && start != 0 && is_folded(start)) on_folded(rows);
        return false;
    });
}

bool DebugInfo::is_folded(uint64_t address) const { return state_->aliases().is_shared(address); }

std::string DebugInfo::common_file() const { return state_->common_file ? state_->common_file->path() : ""; }

std::string DebugInfo::problem() const {
    if (!state_->missing_split_file.empty()) {
        return fmt::format(
            "part of the debug information of {} is in {}, which is not where it was compiled; without it, inlined "
            "functions are not listed",
            state_->file->path(), state_->missing_split_file);
    }
    if (state_->missing_common_file.empty()) return {};
    return fmt::format("part of the debug information of {} is in {}, which was not found; put it under --symfs",
                       state_->file->path(), state_->missing_common_file);
}

std::optional<SourceLine> DebugInfo::line_at(uint64_t address) const {
    const std::optional<size_t> unit = state_->unit_at(address);
    if (!unit) return std::nullopt;
    std::optional<LineTable>& table = state_->units[*unit].lines;
    if (!table) {
        try {
            table = lines(*unit);
        } catch (const Error&) {
            table.emplace();
        }
    }
    const auto next = std::ranges::upper_bound(table->rows, address, {}, &LineRow::address);
    if (next == table->rows.begin()) return std::nullopt;
    const LineRow& row = *std::prev(next);
    if (address - row.address >= row.size || row.line == 0) return std::nullopt;
    return SourceLine{table->files[row.file], row.line};
}

UnitFunctions DebugInfo::functions(size_t unit, const std::function<bool(std::string_view)>& wanted) const {
    Dwarf_Die entries = state_->entries_of(state_->units[unit].die);
    const std::string_view producer = text_of(entries, DW_AT_producer);
    UnitFunctions found{.by_gcc = producer.starts_with("GNU ") && !producer.starts_with("GNU AS")};
    found.optimised = names_optimisation(producer);
    uint32_t roots = 0;
    walk_code_entries<State::Scope>(entries, [&](Dwarf_Die& die, int tag, State::Scope& scope) {
        if (tag == DW_TAG_subprogram) {
            scope = {++roots};
            // Clang describes a function's calls only when it optimises.
            if (!found.by_gcc && !found.optimised)
                found.optimised = dwarf_hasattr(&die, DW_AT_call_all_calls) != 0 ||
                                  dwarf_hasattr(&die, DW_AT_GNU_all_call_sites) != 0;
        }
        if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine)
            state_->add_function(unit, die, wanted, scope, found.copies);
    });
    return found;
}

std::string_view DebugInfo::callee_at(AddressRange instruction) const {
    const std::optional<size_t> unit = state_->unit_at(instruction.start);
    if (!unit) return {};
    auto& callees = state_->units[*unit].callees;
    if (!callees) {
        callees.emplace();
        walk_code_entries<NoScope>(state_->entries_of(state_->units[*unit].die), [&](Dwarf_Die& die, int tag,
                                                                                     NoScope&) {
            if (tag != DW_TAG_call_site && tag != DW_TAG_GNU_call_site) return;
            const bool is_standard = tag == DW_TAG_call_site;
            Dwarf_Attribute attribute;
            Dwarf_Die callee;
            if (dwarf_formref_die(dwarf_attr(&die, is_standard ? DW_AT_call_origin : DW_AT_abstract_origin, &attribute),
                                  &callee) == nullptr)
                return;
            if (const auto after = address_of(die, is_standard ? DW_AT_call_return_pc : DW_AT_low_pc))
                callees->emplace(*after & ~uint64_t{1}, function_name(callee));
            if (const auto at = address_of(die, DW_AT_call_pc)) callees->emplace(*at | 1, function_name(callee));
        });
    }
    for (const uint64_t key : {instruction.start | 1, instruction.end}) {
        if (const auto found = callees->find(key); found != callees->end()) return found->second;
    }
    return {};
}

std::vector<std::string_view> DebugInfo::linked_sources() const {
    std::vector<std::string_view> names;
    const ElfSymbolTable table = state_->file->symbol_table();
    for (size_t index = 1; index < table.size(); ++index) {
        if (const ElfSymbol symbol = table[index]; symbol.type == STT_FILE) names.push_back(file_name(symbol.name));
    }
    return names;
}

}  // namespace cstrace::disasm
