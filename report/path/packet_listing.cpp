#include "report/path/packet_listing.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "analysis/names.h"
#include "base/json.h"
#include "base/style.h"
#include "base/text.h"

namespace cstrace::report {
namespace {

void write_packet_json(const decode::Packet& packet, const tracefile::Source& source, Output& out) {
    out.print(R"({{"type":"packet","buffer":{},"trace_id":{},"fragment":{},"offset":{},)", json_string(source.sink),
              source.trace_id, packet.fragment, packet.offset);
    out.print("\"bytes\":\"{}\",\"valid\":{},\"text\":{}}}\n", to_hex(packet.bytes), packet.valid,
              json_string(packet.text));
}

void write_packet_text(const decode::Packet& packet, const tracefile::Source& source, const Style& style, Output& out) {
    constexpr size_t most_bytes = 12;
    const Bytes shown = packet.bytes.first(std::min(packet.bytes.size(), most_bytes));
    const std::string bytes =
        fmt::format("{:02x}{}", fmt::join(shown, " "), shown.size() < packet.bytes.size() ? "..." : "");
    const std::string text = printable(packet.text);
    out.print("{:>10}  {:#04x}  {:<38}  {}\n", packet.offset, source.trace_id, bytes,
              packet.valid ? text : style.problem(text));
}

}  // namespace

uint64_t write_packets(const tracefile::Trace& trace, const PacketWalk& walk, std::optional<uint64_t> cpu,
                       PacketFormat format, Output& out) {
    const Style style(out.wants_colour());
    std::optional<std::pair<size_t, size_t>> section;
    uint64_t valid = 0;
    walk([&](const decode::Packet& packet) {
        const tracefile::Source& source = trace.sources[packet.source];
        if (cpu && (!source.cpu || std::cmp_not_equal(*cpu, *source.cpu))) return;
        valid += packet.valid ? 1 : 0;
        if (format == PacketFormat::json_lines) return write_packet_json(packet, source, out);
        if (const std::pair here(packet.fragment, packet.source); std::exchange(section, here) != here) {
            out.write(style.heading(fmt::format("-- fragment {}, {}", packet.fragment, analysis::source_name(source))) +
                      '\n');
        }
        write_packet_text(packet, source, style, out);
    });
    return valid;
}

}  // namespace cstrace::report
