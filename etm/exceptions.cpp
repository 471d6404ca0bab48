#include "etm/exceptions.h"

#include <array>

namespace cstrace::etm {

std::string_view exception_name(Protocol protocol, Core core, uint16_t number) {
    using Names = std::array<std::string_view, 16>;
    static constexpr Names etmv4{"reset",
                                 "debug halt",
                                 "system call",
                                 "trap",
                                 "system error",
                                 "",
                                 "instruction debug",
                                 "data debug",
                                 "",
                                 "",
                                 "alignment fault",
                                 "instruction fault",
                                 "data fault",
                                 "",
                                 "IRQ",
                                 "FIQ"};
    static constexpr Names etmv3{"",
                                 "debug halt",
                                 "secure monitor call",
                                 "hypervisor entry",
                                 "asynchronous abort",
                                 "Jazelle or ThumbEE",
                                 "",
                                 "",
                                 "reset",
                                 "undefined instruction",
                                 "system call",
                                 "instruction fault",
                                 "data fault",
                                 "",
                                 "IRQ",
                                 "FIQ"};
    const Names& names = is_etmv4_family(protocol) ? etmv4 : etmv3;
    return is_m_profile(core) || number >= names.size() || names[number].empty() ? "exception" : names[number];
}

ExceptionKind exception_kind(Protocol /*protocol*/, Core /*core*/, uint16_t number) {
    return number == static_cast<uint16_t>(Exception::call) ? ExceptionKind::system_call : ExceptionKind::other;
}

}  // namespace cstrace::etm
