// Reads DWARF's entries through libdw. For this folder only.
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace cstrace::disasm {

// text_of() and number_of() follow DW_AT_abstract_origin and DW_AT_specification.
inline std::string_view text_of(Dwarf_Die& die, unsigned name) {
    Dwarf_Attribute attribute;
    const char* text = dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
    return text != nullptr ? text : "";
}

inline std::optional<uint64_t> number_of(Dwarf_Die& die, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    if (dwarf_formudata(dwarf_attr_integrate(&die, name, &attribute), &number) != 0) return std::nullopt;
    return number;
}

inline std::optional<uint64_t> address_of(Dwarf_Die& die, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Addr address = 0;
    if (dwarf_formaddr(dwarf_attr(&die, name, &attribute), &address) != 0) return std::nullopt;
    return address;
}

// Mangled, if DWARF has that.
inline std::string_view function_name(Dwarf_Die& die) {
    for (const unsigned attribute : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}) {
        if (const std::string_view name = text_of(die, attribute); !name.empty()) return name;
    }
    return {};
}

inline bool can_hold_code(int tag, bool in_function) {
    switch (tag) {
    case DW_TAG_subprogram:
    case DW_TAG_inlined_subroutine:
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

// Calls `visit(die, tag, scope)` for each entry of a unit that may describe code, parents first. What it leaves in
// `scope` is what the entry's children are given.
template <typename Scope, typename Visit>
void walk_code_entries(Dwarf_Die unit, Visit visit) {
    struct Pending {
        Dwarf_Die die;
        bool in_function = false;
        Scope scope{};
    };
    std::vector<Pending> pending;  // not recursion, since the file decides the depth
    Dwarf_Die next;
    if (dwarf_child(&unit, &next) == 0) pending.push_back({next});
    while (!pending.empty()) {
        Pending entry = pending.back();
        pending.pop_back();
        if (dwarf_siblingof(&entry.die, &next) == 0) pending.push_back({next, entry.in_function, entry.scope});
        const int tag = dwarf_tag(&entry.die);
        visit(entry.die, tag, entry.scope);
        if (can_hold_code(tag, entry.in_function) && dwarf_child(&entry.die, &next) == 0)
            pending.push_back({next, entry.in_function || tag == DW_TAG_subprogram, entry.scope});
    }
}

}  // namespace cstrace::disasm
