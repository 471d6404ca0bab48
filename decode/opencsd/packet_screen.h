// Tells the damaged ETMv4 and ETE packets on which OpenCSD would crash, spin, or lose its place.
#pragma once

#include <opencsd/c_api/opencsd_c_api.h>

#include <utility>

#include "decode/stream/packets.h"

namespace cstrace::decode {

class PacketScreen {
public:
    explicit PacketScreen(bool speculates) : speculates_(speculates) {}

    bool admits(const ocsd_etmv4_i_pkt& packet) {
        const int type = packet.type;
        if (awaits_address_ && !may_follow_exception(type)) return false;
        exception_address_ = awaits_address_ && !speculates_ ? std::optional(packet.v_addr.val) : std::nullopt;
        if (type != ETM4_PKT_I_CTXT && type != ETM4_PKT_I_IGNORE) awaits_address_ = type == ETM4_PKT_I_EXCEPT;
        const bool was_at_top = std::exchange(at_top_, is_last_word(packet.v_addr.val));
        if (type == ETM4_PKT_I_TRACE_INFO) return speculates_ || packet.curr_spec_depth == 0;
        if (type >= ETE_PKT_I_SRC_ADDR_MATCH && type <= ETM4_PKT_I_ATOM_F3) return !was_at_top && !at_top_;
        if (type < ETM4_PKT_I_COMMIT || type >= ETM4_PKT_I_COND_I_F2) return true;
        constexpr uint32_t deepest_speculation = 1 << 16;
        return speculates_ && (type == ETM4_PKT_I_COMMIT || packet.cancel_elements <= deepest_speculation);
    }
    // Set if the last packet came after an exception packet, and so is its address.
    std::optional<uint64_t> exception_address() const { return exception_address_; }

    void reset() { awaits_address_ = at_top_ = false; }

private:
    static bool may_follow_exception(int type) {
        const bool is_address = type >= ETM4_PKT_I_CTXT && type < ETM4_PKT_I_Q && type != ETE_PKT_I_TS_MARKER;
        return is_address || type == ETM4_PKT_I_IGNORE || type == ETM4_PKT_I_OVERFLOW || type == ETM4_PKT_I_DISCARD ||
               type == ETM4_PKT_I_INCOMPLETE_EOT;
    }

    bool speculates_;
    bool awaits_address_ = false;
    bool at_top_ = false;
    std::optional<uint64_t> exception_address_;
};

}  // namespace cstrace::decode
