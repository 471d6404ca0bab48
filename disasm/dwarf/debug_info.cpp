#include "disasm/dwarf/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "disasm/elf/elf_file.h"

namespace cstrace::disasm {
namespace {

using DwarfHandle = std::unique_ptr<Dwarf, int (*)(Dwarf*)>;

DwarfHandle open_dwarf(const ElfFile& file) {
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

// text_of() and number_of() follow DW_AT_abstract_origin and DW_AT_specification.
std::string_view text_of(Dwarf_Die& die, unsigned name) {
    Dwarf_Attribute attribute;
    const char* text = dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
    return text != nullptr ? text : "";
}

std::optional<uint64_t> number_of(Dwarf_Die& die, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    if (dwarf_formudata(dwarf_attr_integrate(&die, name, &attribute), &number) != 0) return std::nullopt;
    return number;
}

bool can_hold_functions(int tag, bool in_function) {
    switch (tag) {
    case DW_TAG_namespace:
    case DW_TAG_module:
    case DW_TAG_lexical_block:
    case DW_TAG_try_block:
    case DW_TAG_catch_block: return true;
    // Only local classes and lambdas have their code described within them.
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type: return in_function;
    default: return false;
    }
}

}  // namespace

struct DebugInfo::State {
    struct Unit {
        Dwarf_Die die;
        std::optional<LineTable> lines;  // kept only for line_at()
    };
    struct UnitRange {
        AddressRange range;
        size_t unit = 0;
    };

    std::shared_ptr<const ElfFile> file;
    std::shared_ptr<const ElfFile> common_file;
    std::string missing_common_file;
    DwarfHandle common_dwarf{nullptr, dwarf_end};
    DwarfHandle dwarf{nullptr, dwarf_end};
    std::vector<AddressRange> code;
    std::vector<Unit> units;
    std::vector<UnitRange> unit_ranges;  // by start
    std::unordered_map<Dwarf_CU*, std::vector<std::string>> file_names;

    // Linkers move what they discard to address 0 or -1. Only firmware and modules have real code at 0.
    bool is_live(uint64_t address) const {
        return std::ranges::any_of(code,
                                   [&](const AddressRange& one) { return address >= one.start && address < one.end; });
    }

    std::vector<AddressRange> ranges_of(Dwarf_Die& die) const {
        std::vector<AddressRange> ranges;
        Dwarf_Addr base = 0;
        AddressRange range;
        for (ptrdiff_t at = 0; (at = dwarf_ranges(&die, at, &base, &range.start, &range.end)) > 0;) {
            if (range.start < range.end && is_live(range.start)) ranges.push_back(range);
        }
        return ranges;
    }

    LineTable read_lines(Dwarf_Die& unit, const std::function<bool(uint64_t)>& keeps) const {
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

    void add_function(size_t unit, Dwarf_Die& die, const std::function<bool(std::string_view)>& wanted,
                      std::vector<FunctionCopy>& all) {
        if (dwarf_hasattr(&die, DW_AT_low_pc) == 0 && dwarf_hasattr(&die, DW_AT_ranges) == 0) return;
        FunctionCopy copy{.declared = {declaring_file(die)}};
        if (!wanted(copy.declared.file)) return;
        copy.ranges = ranges_of(die);
        if (copy.ranges.empty() || unit_at(copy.ranges.front().start) != unit) return;
        copy.declared.line = number_of(die, DW_AT_decl_line).value_or(0);
        for (const unsigned name : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}) {
            if (copy.name.empty()) copy.name = text_of(die, name);
        }
        if (dwarf_entrypc(&die, &copy.entry) != 0 || !is_live(copy.entry)) copy.entry = copy.ranges.front().start;
        copy.inlined = dwarf_tag(&die) == DW_TAG_inlined_subroutine;
        all.push_back(std::move(copy));
    }

    void index_units() {
        Dwarf_Die die;
        uint8_t type = 0;
        for (Dwarf_CU* unit = nullptr; dwarf_get_units(dwarf.get(), unit, &unit, nullptr, &type, &die, nullptr) == 0;) {
            if (type != DW_UT_compile && type != DW_UT_skeleton) continue;
            const std::vector<AddressRange> ranges = ranges_of(die);
            for (const AddressRange& range : ranges) unit_ranges.push_back({range, units.size()});
            if (!ranges.empty()) units.push_back({die});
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

LineTable DebugInfo::lines(size_t unit) const {
    return state_->read_lines(state_->units[unit].die,
                              [&](uint64_t address) { return state_->unit_at(address) == unit; });
}

std::string DebugInfo::common_file() const { return state_->common_file ? state_->common_file->path() : ""; }

std::string DebugInfo::problem() const {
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

std::vector<FunctionCopy> DebugInfo::functions(size_t unit, const std::function<bool(std::string_view)>& wanted) const {
    struct PendingDie {
        Dwarf_Die die;
        bool in_function = false;
    };
    std::vector<FunctionCopy> all;
    std::vector<PendingDie> pending;  // not recursion, since the file decides the depth
    Dwarf_Die next;
    if (dwarf_child(&state_->units[unit].die, &next) == 0) pending.push_back({next});
    while (!pending.empty()) {
        PendingDie entry = pending.back();
        pending.pop_back();
        if (dwarf_siblingof(&entry.die, &next) == 0) pending.push_back({next, entry.in_function});
        const int tag = dwarf_tag(&entry.die);
        const bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
        if (is_function) state_->add_function(unit, entry.die, wanted, all);
        if ((is_function || can_hold_functions(tag, entry.in_function)) && dwarf_child(&entry.die, &next) == 0) {
            pending.push_back({next, entry.in_function || is_function});
        }
    }
    return all;
}

}  // namespace cstrace::disasm
