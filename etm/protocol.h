// The trace protocols, and the registers of a trace unit on which decoding depends.
#pragma once

#include <cstdint>

namespace cstrace::etm {

enum class Protocol : uint8_t { etmv3, ptm, etmv4, ete };

constexpr bool is_etmv4_family(Protocol protocol) { return protocol == Protocol::etmv4 || protocol == Protocol::ete; }

enum class Core : uint8_t { v7a, v7r, v7m, v8a, v8r, v8m, v8_1m };  // v8a stands for every later A profile too

constexpr bool is_m_profile(Core core) { return core == Core::v7m || core == Core::v8m || core == Core::v8_1m; }

// Bits `high` to `low` of a register, as Arm's manuals write them.
struct Field {
    unsigned high;
    unsigned low;

    constexpr uint32_t of(uint32_t value) const { return value >> low & (~0U >> (31 - high + low)); }
};

namespace idr0 {
constexpr Field trccci{7, 7};       // cycle counting is implemented
constexpr Field tssize{28, 24};     // the size of a timestamp in bytes; 0 if there are none
constexpr Field commopt{29, 29};    // cycle count packets commit nothing
constexpr Field commtrans{30, 30};  // the start of a transaction is no P0 element
}  // namespace idr0

namespace idr1 {
constexpr Field trcarch{11, 4};     // TRCARCHMAJ and TRCARCHMIN: 0x43 is ETMv4.3
constexpr Field trcarchmaj{11, 8};  // in ETMIDR, 3 is PTM
}  // namespace idr1

namespace idr2 {
constexpr Field cidsize{9, 5};     // in bytes
constexpr Field vmidsize{14, 10};  // in bytes
constexpr Field vmidopt{30, 29};   // not 0 if CONTEXTIDR_EL2 can be traced as the VMID
constexpr Field wfxmode{31, 31};   // WFI and WFE are P0 instructions, and so take an atom
}  // namespace idr2

namespace idr4 {
constexpr Field numacpairs{3, 0};  // pairs of address comparators
}

namespace devarch {
constexpr Field revision{19, 16};  // the minor version of ETE
}

namespace etmccer {
constexpr Field timestamps{22, 22};
}

// The bits of TRCCONFIGR.
namespace config {
constexpr uint32_t load_store_p0 = 3U << 1;        // INSTP0
constexpr uint32_t cycle_counts = 1U << 4;         // CCI
constexpr uint32_t context_id = 1U << 6;           // CID
constexpr uint32_t vmid = 1U << 7;                 // VMID
constexpr uint32_t conditionals = 7U << 8;         // COND
constexpr uint32_t timestamps = 1U << 11;          // TS
constexpr uint32_t return_stack = 1U << 12;        // RS
constexpr uint32_t q_elements = 3U << 13;          // QE
constexpr uint32_t vmid_is_context_id = 1U << 15;  // VMIDOPT
constexpr uint32_t data_trace = 3U << 16;          // DA and DV
}  // namespace config

// Values of TRCIDR1.TRCARCH at which packets were added. ETE has no such field, and counts as the version after them.
namespace version {
constexpr uint8_t etmv4_0 = 0x40, etmv4_3 = 0x43, etmv4_6 = 0x46, ete = 0x50;
}

// An ETMv3 or a PTM, told by its ETMIDR.
constexpr Protocol protocol_of_etmidr(uint32_t etmidr) {
    return idr1::trcarchmaj.of(etmidr) == 3 ? Protocol::ptm : Protocol::etmv3;
}

// ETMv3 and PTM keep ETMCR in `config` and ETMIDR in `idr1`.
struct Registers {
    uint32_t config = 0;
    uint32_t idr0 = 0;
    uint32_t idr1 = 0;
    uint32_t idr2 = 0;
    uint32_t idr8 = 0;  // MAXSPEC: how many P0 elements may await their commit
    uint32_t devarch = 0;
    uint32_t ccer = 0;  // ETMv3 and PTM only
};

// For ETMv4 and ETE; see `version`.
constexpr uint8_t version_of(Protocol protocol, const Registers& registers) {
    return protocol == Protocol::ete ? version::ete : idr1::trcarch.of(registers.idr1);
}

}  // namespace cstrace::etm
