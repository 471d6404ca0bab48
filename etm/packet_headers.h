// The first bytes of ETMv4 and ETE instruction trace packets, by their names in Arm's manuals.
//
// IS0 addresses are of A64 or A32 code, and IS1 addresses of T32 code. Where a name stands for a range of headers, it
// is the first, and the comment says what the low bits hold.
#pragma once

#include <array>
#include <cstdint>

namespace cstrace::etm {

namespace header {
constexpr uint8_t extension = 0x00;  // the next byte is one of `etm::extension`
constexpr uint8_t trace_info = 0x01;
constexpr uint8_t timestamp = 0x02;
constexpr uint8_t timestamp_with_cycles = 0x03;
constexpr uint8_t trace_on = 0x04;
constexpr uint8_t exception = 0x06;
constexpr uint8_t exception_return = 0x07;  // not in ETE
constexpr uint8_t instrumentation = 0x09;   // ETE 1.3
constexpr uint8_t transaction_start = 0x0a;
constexpr uint8_t transaction_commit = 0x0b;
constexpr uint8_t cycle_count_2 = 0x0c;  // bit 0: the commit field counts down from MAXSPEC
constexpr uint8_t cycle_count_1 = 0x0e;  // bit 0: the count is unknown
constexpr uint8_t cycle_count_3 = 0x10;  // bits 3:2: commits less 1; bits 1:0: cycles over the threshold
constexpr uint8_t cycle_count_end = 0x20;
constexpr uint8_t commit = 0x2d;
constexpr uint8_t cancel_1 = 0x2e;    // bit 0: a mispredict follows
constexpr uint8_t mispredict = 0x30;  // bits 1:0: atoms that come first
constexpr uint8_t cancel_2 = 0x34;    // bits 1:0: atoms that come first
constexpr uint8_t cancel_3 = 0x38;    // bits 2:1: cancels less 2; bit 0: an E atom comes first
constexpr uint8_t cancel_end = 0x40;
constexpr uint8_t ignore = 0x70;  // from ETMv4.3; with any of bits 3:0 set, an event
constexpr uint8_t same_context = 0x80;
constexpr uint8_t context = 0x81;
constexpr uint8_t address_context_32_is0 = 0x82;
constexpr uint8_t address_context_32_is1 = 0x83;
constexpr uint8_t address_context_64_is0 = 0x85;
constexpr uint8_t address_context_64_is1 = 0x86;
constexpr uint8_t timestamp_marker = 0x88;  // from ETMv4.6
constexpr uint8_t exact_match = 0x90;       // bits 1:0: which of the last three addresses
constexpr uint8_t short_address_is0 = 0x95;
constexpr uint8_t short_address_is1 = 0x96;
constexpr uint8_t long_address_32_is0 = 0x9a;
constexpr uint8_t long_address_32_is1 = 0x9b;
constexpr uint8_t long_address_64_is0 = 0x9d;
constexpr uint8_t long_address_64_is1 = 0x9e;
// ETE's source address packets. Bit 0 of the last three is the instruction set.
constexpr uint8_t source_exact_match = 0xb0;  // bits 1:0 as for `exact_match`
constexpr uint8_t source_short = 0xb4;
constexpr uint8_t source_long_32 = 0xb6;
constexpr uint8_t source_long_64 = 0xb8;
constexpr uint8_t source_end = 0xba;
// Every header from here on is atoms. The oldest atom is bit 0, and a set bit is E.
constexpr uint8_t first_atom = 0xc0;
constexpr uint8_t atom_6_e = 0xc0;  // plus n, up to 20: n + 3 Es, then an E
constexpr uint8_t atom_5 = 0xd5;    // plus 0 to 2: NNNNN, NENEN, ENENE
constexpr uint8_t atom_2 = 0xd8;    // bits 1:0: the atoms
constexpr uint8_t atom_4 = 0xdc;    // plus 0 to 3: NEEE, NNNN, NENE, ENEN
constexpr uint8_t atom_6_n = 0xe0;  // plus n, up to 20: n + 3 Es, then an N
constexpr uint8_t atom_5_neeee = 0xf5;
constexpr uint8_t atom_1 = 0xf6;  // bit 0: the atom
constexpr uint8_t atom_3 = 0xf8;  // bits 2:0: the atoms
}  // namespace header

namespace extension {
constexpr uint8_t discard = 0x03;
constexpr uint8_t overflow = 0x05;
}  // namespace extension

// The atoms of the formats that have fixed patterns, in the order of their headers.
constexpr std::array<uint8_t, 4> atom_4_patterns{0b1110, 0b0000, 0b1010, 0b0101};
constexpr std::array<uint8_t, 3> atom_5_patterns{0b00000, 0b01010, 0b10101};
constexpr uint8_t atom_5_neeee_pattern = 0b11110;

// The Alignment Synchronization packet. That of ETMv3 and PTM is its last six bytes.
constexpr std::array<uint8_t, 12> alignment_sync{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80};

// The first payload byte of a Trace Info packet: which sections follow, in this order.
namespace trace_info {
constexpr uint8_t has_info = 1, has_key = 2, has_speculation_depth = 4, has_cycle_threshold = 8;
constexpr uint8_t counts_cycles = 1, in_transaction = 0x40;  // in the INFO section
}  // namespace trace_info

// The first payload byte of a context.
namespace context_info {
constexpr uint8_t exception_level = 0x03;  // EL
constexpr uint8_t root_or_realm = 0x08;    // NSE
constexpr uint8_t aarch64 = 0x10;          // SF
constexpr uint8_t non_secure = 0x20;       // NS
constexpr uint8_t has_vmid = 0x40;         // V
constexpr uint8_t has_context_id = 0x80;   // C
}  // namespace context_info

// The first payload byte of an Exception packet. Bits 5:1 are the type.
namespace exception_info {
constexpr uint8_t address_mode = 0x41;       // E1 and E0, which are one of the next two
constexpr uint8_t address_is_return = 0x01;  // the address is only the preferred return address
constexpr uint8_t address_is_target = 0x40;  // it is the target of the last branch too
constexpr uint8_t has_second_byte = 0x80;    // C, for the longer types of the M profile
}  // namespace exception_info

}  // namespace cstrace::etm
