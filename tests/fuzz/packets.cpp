// The first byte chooses the framing and the protocol, and the rest is a buffer of trace with no code to go with it.
#include "decode/decoder.h"
#include "support.h"
#include "tracefile/unit_names.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    using namespace cstrace;
    using namespace cstrace::tracefile;
    if (size == 0) return 0;
    const auto framing = static_cast<Framing>((data[0] & 3) % 3);
    const Protocol protocol = (data[0] & 4) != 0 ? Protocol::ete : Protocol::etmv4;
    Trace trace{.routes = {{framing, {0}}}, .fragments = {{.data = {data + 1, size - 1}}}, .memories = {{}}};
    for (const uint8_t id : {0x10, 0x12}) {
        trace.sources.push_back(
            {.trace_id = id, .protocol = protocol, .registers = usual_registers(protocol), .memory = 0});
    }
    if (framing != Framing::none) trace.routes[0] = {framing, {0, 1}, {0x20}};

    decode::Decoder decoder(trace, {}, {});
    decode::Outcome outcome;
    decoder.count(&outcome);
    const decode::ByteAccount& f = outcome.account;
    fuzz::require(f.bytes == size - 1 && f.framing <= f.bytes &&
                      f.bytes == f.framing + f.other_sources + f.unsynchronised + f.block_engine + f.opencsd,
                  "every byte is accounted for");
    decoder.list_packets([](const decode::Packet& packet) {
        fuzz::require(!packet.text.empty() || !packet.valid, "a packet has a description");
    });
    return 0;
}
