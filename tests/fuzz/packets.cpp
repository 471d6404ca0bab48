// The first byte chooses the framing, the protocol and speculation, and the rest is a buffer of trace with no code to
// go with it. It is read as described, and then as a bare dump whose layout must be found.
#include "decode/decoder.h"
#include "decode/stream/dump_layout.h"
#include "support.h"
#include "tracefile/unit_names.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    using namespace cstrace;
    using namespace cstrace::tracefile;
    if (size == 0) return 0;
    const auto framing = static_cast<Framing>(data[0] & 3);
    const Protocol protocol = (data[0] & 4) != 0 ? Protocol::ete : Protocol::etmv4;
    Trace trace{.routes = {{framing, {0}}}, .fragments = {{.data = {data + 1, size - 1}}}, .memories = {{}}};
    for (const uint8_t id : {0x10, 0x12}) {
        trace.sources.push_back(
            {.trace_id = id, .protocol = protocol, .registers = usual_registers(protocol), .memory = 0});
    }
    for (Source& source : trace.sources) source.registers.idr8 = (data[0] & 8) != 0 ? 8 : 0;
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

    Trace dump{.sources = {trace.sources.front()},
               .routes = {{Framing::memory, {0}}},
               .memories = {{}},
               .files = {fuzz::as_mapped_file({data + 1, size - 1})}};
    dump.sources.front().trace_id = 0;
    dump.fragments = {{.data = dump.files.front()->bytes()}};
    decode::find_dump_layout(dump);
    fuzz::check_model(dump);
    return 0;
}
