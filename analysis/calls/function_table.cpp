#include "analysis/calls/function_table.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/names.h"
#include "base/text.h"

namespace cstrace::analysis {
namespace {

Role role_of(std::string_view symbol) {
    if (symbol.ends_with("@plt")) return Role::stub;
    if (symbol == "tramp_vectors" || symbol == "__bp_harden_el1_vectors") return Role::vectors;
    if (symbol == "__schedule") return Role::scheduler;
    if (symbol == "_start") return Role::start;
    if (symbol == ".plt" || symbol.starts_with("_dl_runtime_resolve")) return Role::resolver;
    if (symbol.find(".cold") != std::string_view::npos) return Role::cold;
    if (symbol.ends_with("setjmp") || symbol.ends_with("getcontext")) return Role::set_jump;
    return symbol == "_Unwind_Resume" ? Role::resume : Role::plain;
}

std::string identity_of(const decode::Binary& binary) {
    return binary.build_id.empty() ? binary.path + binary.code_hash : binary.build_id;
}

}  // namespace

FunctionTable::FunctionTable() : functions_{{fmt::format("[deeper than {} calls]", max_call_depth)}} {}

CodePlace FunctionTable::place_of(const decode::Location& location) {
    const decode::Binary& binary = *location.binary;
    constexpr uint64_t used = 1;  // no instruction's address is odd
    auto& ids = ids_[identity_of(binary)];
    const auto id_at = [&](uint64_t address, auto make_name, const disasm::Symbol* symbol) {
        uint32_t& id = ids[{address | used}];
        if (id != too_deep) return id;
        id = functions_.size();
        const Role role = symbol != nullptr ? role_of(symbol->name) : Role::unnamed;
        functions_.push_back({make_name(), binary.path, binary.build_id, address, role});
        return id;
    };

    if (const disasm::Symbol* symbol = binary.image->symbol_at(location.address)) {
        const auto demangled = [&] { return disasm::demangle(symbol->name); };
        const uint32_t id = id_at(symbol->address, demangled, symbol);
        return {location.runtime_address(), id, id, functions_[id].role, location.address == symbol->address};
    }
    constexpr uint64_t anywhere = ~uint64_t{0};
    const std::string_view file = file_name(binary.path);
    const auto by_file = [&] { return file.starts_with('[') ? std::string(file) : fmt::format("[{}]", file); };
    const auto by_address = [&] { return fmt::format("{}+{:#x}", file, location.address); };
    return {location.runtime_address(), id_at(anywhere, by_file, nullptr), id_at(location.address, by_address, nullptr),
            Role::unnamed};
}

std::optional<uint64_t> FunctionTable::landing_pad_of(const decode::Block& call) {
    const decode::Binary& binary = *call.start.binary;
    const disasm::LandingPads& pads = landing_pads_.try_emplace(identity_of(binary), *binary.image).first->second;
    const std::optional<uint64_t> pad = pads.of_call(call.last_address());
    return pad ? std::optional(*pad + call.start.bias) : std::nullopt;
}

std::vector<bool> FunctionTable::find(const std::vector<std::string>& typed) const {
    std::vector<bool> found(functions_.size());
    for (const std::string& name : typed) {
        std::vector<std::string> others;
        for (size_t id = 0; id < functions_.size(); ++id) {
            if (names_function(name, functions_[id].name)) {
                found[id] = true;
            } else {
                others.push_back(functions_[id].name);
            }
        }
        if (others.size() == functions_.size()) fail_no_function(name, others);
    }
    return found;
}

void FunctionChoice::add_next() {
    const std::string& name = functions_[chosen_.size()].name;
    chosen_.push_back(
        std::ranges::any_of(typed_, [&](const std::string& typed) { return names_function(typed, name); }));
}

}  // namespace cstrace::analysis
