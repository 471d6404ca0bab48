#include "decode/stream/software_trace.h"

#include <algorithm>
#include <string>

#include "decode/stream/deformatter.h"
#include "decode/stream/packets.h"
#include "tracefile/unit_names.h"

namespace cstrace::decode {
namespace {

// The size of the ITM packet at the start of `rest`, or 0 if it is none. The commonest atom packets read as DWT packets
// with discriminators that do not exist, so instruction trace soon fails.
size_t itm_packet_size(Bytes rest) {
    constexpr uint8_t overflow = 0x70, global_time_1 = 0x94, global_time_2 = 0xb4;
    const uint8_t first = rest[0];
    if (const unsigned size_code = first & 3U; size_code != 0) {
        const bool from_dwt = (first & 4) != 0;
        const unsigned discriminator = first >> 3;
        if (from_dwt && discriminator > 2 && (discriminator < 8 || discriminator > 23)) return 0;
        return 1 + (1U << (size_code - 1));
    }
    if (first == 0) {  // a sync is at least five zeros and 0x80, and a formatter may pad with zeros
        const size_t zeros = std::min(as_text(rest).find_first_not_of('\0'), rest.size());
        return zeros == rest.size() ? zeros : zeros >= 5 && rest[zeros] == 0x80 ? zeros + 1 : 0;
    }
    const bool is_local_time = (first & 0x0f) == 0 && (first <= overflow || first >= 0xc0);
    const bool is_extension = (first & 0x0b) == 0x08;
    if (!is_local_time && !is_extension && first != global_time_1 && first != global_time_2) return 0;
    size_t size = 1;
    while (size <= rest.size() && rest[size - 1] >= 0x80) {
        if (++size > (first == global_time_2 ? 7U : 5U)) return 0;
    }
    return size;
}

bool is_itm(Bytes stream) {
    constexpr size_t convincing = 8;
    size_t with_data = 0;
    while (!stream.empty()) {
        const size_t size = itm_packet_size(stream);
        if (size == 0) return false;
        if ((stream[0] & 3) != 0) ++with_data;
        stream = stream.subspan(std::min(size, stream.size()));
    }
    return with_data >= convincing;
}

// A loop's trace repeats, and so can read as ITM packets for ever. Bytes that could be either are not called ITM.
bool could_be_instruction_trace(Bytes bytes) {
    constexpr size_t longest_address_packet = 9;
    const tracefile::Source source{.registers = tracefile::usual_registers(etm::Protocol::etmv4)};
    Stream stream;
    stream.append(bytes);
    stream.reserve(read_ahead);
    for (size_t start = 0; start < longest_address_packet; ++start) {
        PacketReader reader(source, stream.bytes(), start);
        if (reader.skip_valid_packets(bytes.size()) + longest_address_packet >= bytes.size()) return true;
    }
    return false;
}

// STPv2's ASYNC is 21 nibbles of 0xf and a 0, and its VERSION (0xf00) follows. Either nibble of a byte may come first.
bool is_stm(Bytes stream) {
    using namespace std::string_view_literals;
    return as_text(stream).find("\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x0f\x0f"sv) != std::string_view::npos ||
           as_text(stream).find("\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xf0\x00"sv) != std::string_view::npos;
}

}  // namespace

std::optional<std::string_view> software_trace_name(Bytes stream) {
    const std::string etm_start =
        std::string(as_text(etm::alignment_sync)) + static_cast<char>(etm::header::trace_info);
    if (as_text(stream).find(etm_start) != std::string_view::npos) return std::nullopt;
    if (is_stm(stream)) return "STM";
    constexpr size_t longest_source_packet = 5;  // a capture may start inside one
    for (size_t start = 0; start < std::min(stream.size(), longest_source_packet); ++start) {
        if (is_itm(stream.subspan(start)))
            return could_be_instruction_trace(stream) ? std::nullopt : std::optional("ITM");
    }
    return std::nullopt;
}

}  // namespace cstrace::decode
