#include "etm/exceptions.h"

#include <array>
#include <span>
#include <string>

namespace cstrace::etm {
namespace {

// Each table is by number, with "" for those that are reserved.
constexpr auto etmv4_names = std::to_array<std::string_view>(
    {"reset", "debug halt", "system call", "trap", "system error", "", "instruction debug", "data debug", "", "",
     "alignment fault", "instruction fault", "data fault", "", "IRQ", "FIQ"});
constexpr auto etmv3_names = std::to_array<std::string_view>(
    {"", "debug halt", "secure monitor call", "hypervisor entry", "asynchronous abort", "Jazelle or ThumbEE", "", "",
     "reset", "undefined instruction", "system call", "instruction fault", "data fault", "", "IRQ", "FIQ"});
constexpr auto etmv4_m_names = std::to_array<std::string_view>(
    {"",     "Reset", "NMI",  "HardFault",    "MemManage", "BusFault", "UsageFault", "SecureFault",  "",
     "",     "",      "SVC",  "DebugMonitor", "",          "PendSV",   "SysTick",    "IRQ0",         "IRQ1",
     "IRQ2", "IRQ3",  "IRQ4", "IRQ5",         "IRQ6",      "IRQ7",     "debug halt", "lazy FP push", "lockup"});
constexpr auto etmv3_m_names = std::to_array<std::string_view>(
    {"",           "IRQ1",      "IRQ2", "IRQ3",         "IRQ4",      "IRQ5",   "IRQ6",    "IRQ7", "IRQ0",
     "UsageFault", "NMI",       "SVC",  "DebugMonitor", "MemManage", "PendSV", "SysTick", "",     "Reset",
     "",           "HardFault", "",     "BusFault",     "",          ""});

// The M profile's external interrupts past the first eight are numbered from a base that depends on the protocol.
std::string_view m_profile_interrupt(Protocol protocol, uint16_t number) {
    static const auto names = [] {
        std::array<std::string, 496> all;
        for (size_t irq = 0; irq < all.size(); ++irq) all[irq] = "IRQ" + std::to_string(irq);
        return all;
    }();
    const size_t irq = number - (is_etmv4_family(protocol) ? 0x200 : 16);
    return irq >= 8 && irq < names.size() ? std::string_view(names[irq]) : "";
}

}  // namespace

std::string_view exception_name(Protocol protocol, Core core, uint16_t number) {
    using Names = std::span<const std::string_view>;
    const Names names = is_etmv4_family(protocol) ? (is_m_profile(core) ? Names(etmv4_m_names) : etmv4_names)
                                                  : (is_m_profile(core) ? Names(etmv3_m_names) : etmv3_names);
    const std::string_view name = number < names.size() ? names[number]
                                  : is_m_profile(core)  ? m_profile_interrupt(protocol, number)
                                                        : "";
    return name.empty() ? "exception" : name;
}

ExceptionKind exception_kind(Protocol protocol, Core core, uint16_t number) {
    constexpr uint16_t m_profile_svc = 11, etmv3_smc = 2, etmv3_svc = 10;
    const bool is_call = is_m_profile(core)          ? number == m_profile_svc
                         : is_etmv4_family(protocol) ? number == static_cast<uint16_t>(Exception::call)
                                                     : number == etmv3_smc || number == etmv3_svc;
    return is_call ? ExceptionKind::system_call : ExceptionKind::other;
}

}  // namespace cstrace::etm
