#include "decode/stream/packets.h"

#include <algorithm>

namespace cstrace::decode {
namespace {

using tracefile::Protocol;

constexpr uint8_t ete_version = 0x50;
constexpr std::array<uint8_t, 12> alignment_sync{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80};

}  // namespace

bool has_plain_packets(const tracefile::Source& source) {
    constexpr uint32_t data_and_conditional_trace = 0x30706;
    return is_etmv4_family(source.protocol) && source.registers.idr8 == 0 &&
           (source.registers.config & data_and_conditional_trace) == 0;
}

bool traces_every_branch(const tracefile::Source& source) {
    constexpr uint32_t shortcuts = tracefile::config::return_stack | tracefile::config::q_elements;
    return has_plain_packets(source) && (source.registers.config & shortcuts) == 0;
}

size_t find_sync(Bytes trace, size_t from, Protocol protocol) {
    const bool short_sync = !is_etmv4_family(protocol);
    const Bytes sync = Bytes(alignment_sync).last(short_sync ? 6 : 12);
    if (from >= trace.size()) return trace.size();
    const void* found = ::memmem(trace.data() + from, trace.size() - from, sync.data(), sync.size());
    return found != nullptr ? static_cast<const uint8_t*>(found) - trace.data() : trace.size();
}

PacketReader::PacketReader(const tracefile::Source& source, Bytes trace, size_t start) : trace_(trace), offset_(start) {
    const tracefile::Registers& registers = source.registers;
    version_ = source.protocol == Protocol::ete ? ete_version : (registers.idr1 >> 4) & 0xff;
    context_id_size_ = ((registers.idr2 >> 5) & 31) == 4 ? 4 : 0;
    const uint8_t vmid_size = (registers.idr2 >> 10) & 31;
    vmid_size_ = vmid_size == 1 || (version_ > 0x40 && (vmid_size == 2 || vmid_size == 4)) ? vmid_size : 0;
    cycles_carry_commits_ = (registers.idr0 & 0x20000080) != 0x20000080;
}

ParsedPacket PacketReader::next() {
    if (offset_ >= trace_.size()) return {PacketKind::end};
    const ParsedPacket packet = parse();
    return offset_ <= trace_.size() ? packet : ParsedPacket{};
}

ParsedPacket PacketReader::next_or_resync() {
    const size_t start = offset_;
    const ParsedPacket packet = next();
    if (packet.breaks_off()) offset_ = find_sync(trace_, start + 1, Protocol::etmv4);
    return packet;
}

ParsedPacket PacketReader::parse() {
    const auto ignorable_if = [](bool valid) { return valid ? ParsedPacket{PacketKind::ignorable} : ParsedPacket{}; };
    const uint8_t header = byte();
    if (is_atom_header(header)) return {.kind = PacketKind::atoms, .value = header};
    switch (header) {
    case 0x00: return extension();
    case 0x01: return trace_info();
    case 0x02:
    case 0x03: return timestamp(header);
    case 0x04: return {PacketKind::trace_on};
    case exception_header: return exception();
    case 0x07: return ignorable_if(version_ < ete_version);  // exception return
    case 0x70: return ignorable_if(version_ >= 0x43);
    case 0x88: return ignorable_if(version_ >= 0x46);  // timestamp marker
    default: break;
    }
    if (header >= 0xb0) return version_ >= ete_version ? source_address(header) : ParsedPacket{};
    if (header >= 0x80) return address_context(header);
    if (header >= 0x0c && header < 0x20) return cycle_count(header);
    return ignorable_if(header > 0x70);  // events
}

// A field too long to be valid moves the offset past the end, which makes the packet unknown.
uint32_t PacketReader::continued(unsigned most_bytes) {
    uint32_t value = 0;
    for (unsigned i = 0; i < most_bytes && offset_ <= trace_.size(); ++i) {
        const uint8_t part = byte();
        value |= (part & 0x7fU) << (7 * i);
        if (part < 0x80) return value;
    }
    offset_ = trace_.size() + 1;
    return 0;
}

uint32_t PacketReader::little_endian(unsigned size) {
    uint32_t value = 0;
    for (unsigned i = 0; i < size; ++i) value |= uint32_t{byte()} << (8 * i);
    return value;
}

ParsedPacket PacketReader::extension() {
    const Bytes rest = trace_.subspan(offset_ - 1);
    if (as_text(rest).starts_with(as_text(alignment_sync))) {
        offset_ += alignment_sync.size() - 1;
        return {PacketKind::sync};
    }
    if (std::ranges::all_of(rest, [](uint8_t value) { return value == 0; })) {
        offset_ = trace_.size();
        return {PacketKind::end};
    }
    return {byte() == 0x05 ? PacketKind::overflow : PacketKind::unknown};
}

ParsedPacket PacketReader::trace_info() {
    enum Section { info, key, speculation, threshold, count };
    const uint8_t present = byte();
    if (present >> count != 0) return {};
    std::array<uint32_t, count> sections{};
    for (unsigned i = 0; i < count; ++i) {
        if ((present >> i & 1) != 0) sections[i] = continued(5);
    }
    if (sections[info] > 1 || sections[speculation] != 0) return {};
    cycle_threshold_ = sections[threshold];
    history_ = {};
    time_ = 0;
    return {PacketKind::trace_info};
}

ParsedPacket PacketReader::timestamp(uint8_t header) {
    for (unsigned shift = 0;; shift += 7) {
        const uint8_t part = byte();
        const uint64_t mask = shift == 56 ? 0xff : 0x7f;
        time_ = (time_ & ~(mask << shift)) | (part & mask) << shift;
        if (shift == 56 || part < 0x80) break;
    }
    if ((header & 1) != 0) continued(3);  // cycles since the last count, which the next count includes
    return {.kind = PacketKind::timestamp, .value = time_};
}

ParsedPacket PacketReader::cycle_count(uint8_t header) {
    if (header >= 0x10) return {.kind = PacketKind::cycles, .value = cycle_threshold_ + (header & 3U)};
    if (header < 0x0e) return {.kind = PacketKind::cycles, .value = cycle_threshold_ + (byte() & 15U)};
    if (cycles_carry_commits_) continued(5);
    const bool known = (header & 1) == 0;
    return {.kind = PacketKind::cycles, .value = known ? cycle_threshold_ + continued(3) : 0};
}

ParsedPacket PacketReader::exception() {
    const uint8_t info = byte();
    const uint16_t number = (info >> 1) & 31;
    const bool has_no_address =
        version_ >= ete_version && (number == 0 || number == 0x18);  // reset, failed transaction
    if (info >= 0x80 || has_no_address) return {};
    ParsedPacket packet = address_context(byte());
    if (!packet.has_address) return {};
    packet.kind = PacketKind::exception;
    packet.exception = number;
    packet.address_is_target = (info & 0x41) == 0x40;
    return packet;
}

ParsedPacket PacketReader::address_context(uint8_t header) {
    switch (header) {
    case 0x80: return {PacketKind::ignorable};  // the context is as before
    case 0x81: return with_context({PacketKind::address_context});
    case 0x82:
    case 0x83: return with_context(long_address(4, header == 0x83));
    case 0x85:
    case 0x86: return with_context(long_address(8, header == 0x86));
    case 0x90:
    case 0x91:
    case 0x92: return address(history_.recent(header & 3), false);
    case 0x95:
    case 0x96: return short_address(header == 0x96);
    case 0x9a:
    case 0x9b: return long_address(4, header == 0x9b);
    case 0x9d:
    case 0x9e: return long_address(8, header == 0x9e);
    default: return {};
    }
}

ParsedPacket PacketReader::source_address(uint8_t header) {
    if (header == 0xb3 || header > 0xb9) return {};
    const bool thumb = (header & 1) != 0;
    ParsedPacket packet = header < 0xb3   ? address(history_.recent(header & 3), false)
                          : header < 0xb6 ? short_address(thumb)
                                          : long_address(header < 0xb8 ? 4 : 8, thumb);
    packet.kind = PacketKind::source_address;
    return packet;
}

ParsedPacket PacketReader::address(uint64_t value, bool thumb) {
    history_.push(value);
    return {.kind = PacketKind::address_context, .has_address = true, .thumb = thumb, .value = value};
}

ParsedPacket PacketReader::short_address(bool thumb) {
    const unsigned alignment = thumb ? 1 : 2;
    const uint8_t first = byte();
    const bool two_bytes = first >= 0x80;
    const uint64_t bits = (first & 0x7fU) | (two_bytes ? unsigned{byte()} << 7 : 0);
    const unsigned width = alignment + (two_bytes ? 15 : 7);
    return address(history_.recent(0) >> width << width | bits << alignment, thumb);
}

ParsedPacket PacketReader::long_address(unsigned size, bool thumb) {
    const auto payload = load<uint64_t>(trace_.data() + offset_);
    offset_ += size;
    uint64_t value = thumb ? (payload & ~uint64_t{0xff}) | (payload & 0x7f) << 1
                           : (payload & ~uint64_t{0xffff}) | (payload & 0x7f00) << 1 | (payload & 0x7f) << 2;
    if (size == 4) value = (value & 0xffffffff) | (pe_.aarch64 ? history_.recent(0) >> 32 << 32 : 0);
    return address(value, thumb);
}

ParsedPacket PacketReader::with_context(ParsedPacket packet) {
    const uint8_t info = byte();
    pe_.exception_level = info & 3;
    pe_.aarch64 = (info & 0x10) != 0;
    pe_.secure = (info & 0x28) == 0;  // neither non-secure nor root
    const bool has_vmid = (info & 0x40) != 0;
    const bool has_context_id = (info & 0x80) != 0;
    if ((has_vmid && vmid_size_ == 0) || (has_context_id && context_id_size_ == 0)) return {};
    if (has_vmid) pe_.vmid = little_endian(vmid_size_);
    if (has_context_id) pe_.context_id = little_endian(context_id_size_);
    packet.has_context = true;
    return packet;
}

std::optional<SplitPoint> find_split_point(const tracefile::Source& source, Bytes trace, size_t from) {
    for (size_t sync = find_sync(trace, from, source.protocol); sync < trace.size();) {
        PacketReader reader(source, trace, sync);
        reader.next();
        bool address = false;
        bool context = false;
        ParsedPacket packet = reader.next();
        for (bool usable = packet.kind == PacketKind::trace_info; usable;) {
            packet = reader.next();
            if (packet.kind == PacketKind::atoms && address && context) return SplitPoint{sync, reader.offset()};
            // With no context there is no code to follow, so an address is out of date once the path moves on.
            if (packet.is_p0() && !context) address = false;
            address |= packet.kind == PacketKind::address_context && packet.has_address;
            context |= packet.has_context;
            usable = !packet.breaks_off() && packet.kind != PacketKind::end && packet.kind != PacketKind::sync;
        }
        sync = find_sync(trace, sync + 1, source.protocol);
    }
    return std::nullopt;
}

}  // namespace cstrace::decode
