// The first byte chooses the protocol, speculation and the return stack, and the rest is trace that starts in
// `program`. Both engines must agree on it.
#include <array>

#include "base/byte_writer.h"
#include "decode/decoder.h"
#include "support.h"
#include "tracefile/unit_names.h"

namespace {

// Small addresses let short address packets land in it.
constexpr std::array<uint32_t, 16> program{
    0xd503201f,  // 00 nop
    0x54000061,  // 04 b.ne 10
    0x94000008,  // 08 bl   28
    0xd5033fdf,  // 0c isb
    0xb4ffff80,  // 10 cbz  x0, 00
    0xd4000001,  // 14 svc  #0
    0xd63f0020,  // 18 blr  x1
    0x37000040,  // 1c tbnz w0, #0, 24
    0xd503207f,  // 20 wfi
    0x17fffff7,  // 24 b    00
    0xd503201f,  // 28 nop
    0x54ffffe0,  // 2c b.eq 28
    0xd65f03c0,  // 30 ret
    0xd69f03e0,  // 34 eret
    0xd65f0bff,  // 38 retaa
    0xd503201f,  // 3c nop, and then no more code
};

constexpr std::array<uint8_t, 26> opening{
    0,    0,    0,    0, 0, 0, 0, 0, 0, 0,    0, 0x80,  // alignment sync
    0x01, 0x01, 0x00,                                   // trace info
    0x04,                                               // trace on
    0x85, 0,    0,    0, 0, 0, 0, 0, 0, 0x30,           // address 0, in AArch64 at EL0
};

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    using namespace cstrace;
    using namespace cstrace::tracefile;
    static const std::string code = fuzz::write_scratch_file("code", ByteWriter().put(program).bytes());
    if (size == 0) return 0;
    const Protocol protocol = (data[0] & 1) != 0 ? Protocol::ete : Protocol::etmv4;
    // A real unit repeats its IDs after each sync. Where damage leaves them out, the engines differ in which old ones
    // they keep, so this unit has none.
    constexpr uint32_t id_sizes = 0x7fe0;
    Registers registers = usual_registers(protocol);
    registers.idr2 &= ~id_sizes;
    if ((data[0] & 2) != 0) registers.idr8 = data[0] >> 4;
    if ((data[0] & 4) != 0) registers.config |= etm::config::return_stack;
    if ((data[0] & 8) != 0) registers.idr0 &= ~(1U << etm::idr0::commopt.low);
    ByteWriter stream;
    stream.put(opening).append({data + 1, size - 1});
    const Trace trace{.sources = {{.protocol = protocol, .registers = registers, .memory = 0}},
                      .routes = {{Framing::none, {0}}},
                      .fragments = {{.data = stream.bytes()}},
                      .memories = {{{.path = code}}}};
    try {
        decode::Decoder(trace, {}, {}).verify();
    } catch (const Error& error) {
        fuzz::require(false, error.what());
    }
    return 0;
}
