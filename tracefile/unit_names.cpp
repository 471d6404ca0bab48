#include "tracefile/unit_names.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace cstrace::tracefile {
namespace {

struct RegisterField {
    std::string_view name;
    uint32_t Registers::*field;  // null for the trace ID
};

std::span<const RegisterField> fields_of(Protocol protocol) {
    static constexpr std::array<RegisterField, 4> armv7{{{"ETMCR", &Registers::config},
                                                         {"ETMTRACEIDR", nullptr},
                                                         {"ETMIDR", &Registers::idr1},
                                                         {"ETMCCER", &Registers::ccer}}};
    static constexpr std::array<RegisterField, 7> armv8{{{"TRCCONFIGR", &Registers::config},
                                                         {"TRCTRACEIDR", nullptr},
                                                         {"TRCIDR0", &Registers::idr0},
                                                         {"TRCIDR2", &Registers::idr2},
                                                         {"TRCIDR1", &Registers::idr1},
                                                         {"TRCIDR8", &Registers::idr8},
                                                         {"TRCDEVARCH", &Registers::devarch}}};
    if (!is_etmv4_family(protocol)) return armv7;
    return armv8;
}

// The number that follows `prefix` at the start of `name`.
std::optional<uint64_t> model_number(std::string_view name, std::string_view prefix) {
    if (!name.starts_with(prefix)) return std::nullopt;
    name.remove_prefix(prefix.size());
    return parse_number(name.substr(0, name.find_first_not_of("0123456789")));
}

}  // namespace

std::string_view name_of(Protocol protocol) {
    constexpr std::array<std::string_view, 4> names{"ETMv3", "PTM", "ETMv4", "ETE"};
    return names[static_cast<size_t>(protocol)];
}

std::optional<Protocol> parse_protocol(std::string_view name) {
    const std::string text = lower_case(name);
    if (text.starts_with("etm4") || text.starts_with("etmv4")) return Protocol::etmv4;
    if (text.starts_with("etm3") || text.starts_with("etmv3")) return Protocol::etmv3;
    if (text.starts_with("ptm") || text.starts_with("pft")) return Protocol::ptm;
    if (text.starts_with("ete")) return Protocol::ete;
    return std::nullopt;
}

Core parse_core(std::string_view name, Protocol protocol) {
    const std::string text = lower_case(name);
    if (const auto m = model_number(text, "cortex-m")) return *m >= 52 ? Core::v8_1m : *m >= 23 ? Core::v8m : Core::v7m;
    if (const auto r = model_number(text, "cortex-r")) return *r >= 52 ? Core::v8r : Core::v7r;
    if (const auto a = model_number(text, "cortex-a")) return *a <= 17 ? Core::v7a : Core::v8a;
    const std::optional<uint64_t> version = model_number(text, "armv");
    const bool old = version ? *version <= 7 : !is_etmv4_family(protocol);
    if (version && text.find("-m") != std::string::npos) {
        return old ? Core::v7m : text.starts_with("armv8.1") ? Core::v8_1m : Core::v8m;
    }
    if (version && text.ends_with("-r")) return old ? Core::v7r : Core::v8r;
    return old ? Core::v7a : Core::v8a;
}

Registers usual_registers(Protocol protocol) {
    switch (protocol) {
    case Protocol::etmv3: return {.idr1 = 0x410cf250, .ccer = 0x344008f2};
    case Protocol::ptm: return {.idr1 = 0x411cf312, .ccer = 0x34c01ac2};
    case Protocol::ete:
        return {.config = 1, .idr0 = 0x28000ea1, .idr1 = 0x4100fff0, .idr2 = 0xc0001088, .devarch = 0x47705a13};
    case Protocol::etmv4: break;
    }
    return {.config = 1, .idr0 = 0x28000ea1, .idr1 = 0x4100f403, .idr2 = 0x488};
}

std::vector<std::string> register_names(Protocol protocol) {
    std::vector<std::string> names;
    for (const RegisterField& field : fields_of(protocol)) names.emplace_back(field.name);
    return names;
}

bool set_register(Source& source, std::string_view name, uint64_t value) {
    const auto fields = fields_of(source.protocol);
    const auto found =
        std::ranges::find(fields, lower_case(name), [](const RegisterField& f) { return lower_case(f.name); });
    if (found == fields.end()) return false;
    if (found->field == nullptr) {
        source.trace_id = value & 0x7f;
    } else {
        source.registers.*found->field = static_cast<uint32_t>(value);
    }
    return true;
}

}  // namespace cstrace::tracefile
