#include "decode/stream/packets.h"

#include <algorithm>

namespace cstrace::decode {
namespace {

using etm::alignment_sync;
using tracefile::Protocol;
namespace header = etm::header;

}  // namespace

bool has_plain_packets(const tracefile::Source& source) {
    constexpr uint32_t data_and_conditional_trace =
        etm::config::load_store_p0 | etm::config::conditionals | etm::config::data_trace;
    return is_etmv4_family(source.protocol) && source.registers.idr8 == 0 &&
           (source.registers.config & data_and_conditional_trace) == 0;
}

bool has_whole_path(const tracefile::Source& source) {
    return has_plain_packets(source) && (source.registers.config & etm::config::q_elements) == 0;
}

bool traces_every_target(const tracefile::Source& source) {
    return has_whole_path(source) && (source.registers.config & etm::config::return_stack) == 0;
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
    version_ = etm::version_of(source.protocol, registers);
    max_speculation_ = registers.idr8;
    context_id_size_ = etm::idr2::cidsize.of(registers.idr2) == 4 ? 4 : 0;
    const uint8_t vmid_size = etm::idr2::vmidsize.of(registers.idr2);
    vmid_size_ =
        vmid_size == 1 || (version_ > etm::version::etmv4_0 && (vmid_size == 2 || vmid_size == 4)) ? vmid_size : 0;
    cycles_carry_commits_ = etm::idr0::commopt.of(registers.idr0) == 0 || etm::idr0::trccci.of(registers.idr0) == 0;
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

size_t PacketReader::skip_valid_packets(size_t end) {
    size_t valid = offset_;
    while (valid < std::min(end, trace_.size()) && next().kind != PacketKind::unknown) valid = offset_;
    return valid;
}

ParsedPacket PacketReader::parse() {
    const auto ignorable_if = [](bool valid) { return valid ? ParsedPacket{PacketKind::ignorable} : ParsedPacket{}; };
    const uint8_t header = byte();
    if (is_atom_header(header)) return {.kind = PacketKind::atoms, .value = header};
    switch (header) {
    case header::extension: return extension();
    case header::trace_info: return trace_info();
    case header::timestamp:
    case header::timestamp_with_cycles: return timestamp(header);
    case header::trace_on: return {PacketKind::trace_on};
    case header::exception: return exception();
    case header::exception_return: return ignorable_if(version_ < etm::version::ete);
    case header::ignore: return ignorable_if(version_ >= etm::version::etmv4_3);
    case header::timestamp_marker: return ignorable_if(version_ >= etm::version::etmv4_6);
    default: break;
    }
    if (header >= header::source_exact_match)
        return version_ >= etm::version::ete ? source_address(header) : ParsedPacket{};
    if (header >= header::same_context) return address_context(header);
    if (header >= header::cycle_count_2 && header < header::cycle_count_end) return cycle_count(header);
    if (header >= header::commit && header < header::cancel_end && max_speculation_ != 0) return resolution(header);
    return ignorable_if(header > header::ignore);  // events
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
    switch (byte()) {
    case etm::extension::overflow: return {PacketKind::overflow};
    case etm::extension::discard: return {PacketKind::discard};
    default: return {};
    }
}

ParsedPacket PacketReader::trace_info() {
    enum Section { info, key, speculation, threshold, count };
    const uint8_t present = byte();
    if (present >> count != 0) return {};
    std::array<uint32_t, count> sections{};
    for (unsigned i = 0; i < count; ++i) {
        if ((present >> i & 1) != 0) sections[i] = continued(5);
    }
    if (sections[info] > etm::trace_info::counts_cycles || sections[speculation] > max_speculation_) return {};
    counts_cycles_ = sections[info] != 0;
    cycle_threshold_ = sections[threshold];
    history_ = {};
    time_ = 0;
    return {.kind = PacketKind::trace_info, .value = sections[speculation]};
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
    uint32_t commit = 0;
    uint32_t cycles = 0;
    if (header >= header::cycle_count_3) {
        commit = (header >> 2 & 3U) + 1;
        cycles = cycle_threshold_ + (header & 3U);
    } else if (header < header::cycle_count_1) {
        const uint8_t payload = byte();
        commit = (payload >> 4U) + ((header & 1) != 0 ? max_speculation_ - 15 : 1);
        cycles = cycle_threshold_ + (payload & 15U);
    } else {
        if (cycles_carry_commits_) commit = continued(5);
        if ((header & 1) == 0) cycles = cycle_threshold_ + continued(3);
    }
    return {.kind = PacketKind::cycles, .value = cycles, .resolution = {.commit = cycles_carry_commits_ ? commit : 0}};
}

ParsedPacket PacketReader::resolution(uint8_t header) {
    constexpr std::array<Atoms, 4> leading_atoms{{{0, 0}, {0b1, 1}, {0b11, 2}, {0b0, 1}}};
    Resolution found;
    if (header == header::commit) {
        found.commit = continued(5);
    } else if (header < header::mispredict) {
        found = {.cancel = continued(5), .mispredict = (header & 1) != 0};
    } else if (header < header::cancel_3) {
        found = {
            .atoms = leading_atoms[header & 3], .cancel = header >= header::cancel_2 ? 1U : 0U, .mispredict = true};
    } else {
        found = {.atoms = leading_atoms[header & 1], .cancel = (header >> 1 & 3U) + 2, .mispredict = true};
    }
    return {.kind = PacketKind::resolution, .resolution = found};
}

ParsedPacket PacketReader::exception() {
    const uint8_t info = byte();
    const uint16_t number = (info >> 1) & 31;
    const auto type = static_cast<etm::Exception>(number);
    const bool has_no_address =
        version_ >= etm::version::ete && (type == etm::Exception::reset || type == etm::Exception::transaction_failure);
    if ((info & etm::exception_info::has_second_byte) != 0 || has_no_address) return {};
    ParsedPacket packet = address_context(byte());
    if (!packet.has_address) return {};
    packet.kind = PacketKind::exception;
    packet.exception = number;
    packet.address_is_target = (info & etm::exception_info::address_mode) == etm::exception_info::address_is_target;
    return packet;
}

ParsedPacket PacketReader::address_context(uint8_t header) {
    switch (header) {
    case header::same_context: return {PacketKind::ignorable};
    case header::context: return with_context({PacketKind::address_context});
    case header::address_context_32_is0:
    case header::address_context_32_is1: return with_context(long_address(4, header == header::address_context_32_is1));
    case header::address_context_64_is0:
    case header::address_context_64_is1: return with_context(long_address(8, header == header::address_context_64_is1));
    case header::exact_match:
    case header::exact_match + 1:
    case header::exact_match + 2: return address(history_.recent(header & 3), false);
    case header::short_address_is0:
    case header::short_address_is1: return short_address(header == header::short_address_is1);
    case header::long_address_32_is0:
    case header::long_address_32_is1: return long_address(4, header == header::long_address_32_is1);
    case header::long_address_64_is0:
    case header::long_address_64_is1: return long_address(8, header == header::long_address_64_is1);
    default: return {};
    }
}

ParsedPacket PacketReader::source_address(uint8_t header) {
    if (header == header::source_exact_match + 3 || header >= header::source_end) return {};
    const bool thumb = (header & 1) != 0;
    ParsedPacket packet = header < header::source_short ? address(history_.recent(header & 3), false)
                          : header < header::source_long_32
                              ? short_address(thumb)
                              : long_address(header < header::source_long_64 ? 4 : 8, thumb);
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
    namespace field = etm::context_info;
    const uint8_t info = context_info_ = byte();
    pe_.exception_level = info & field::exception_level;
    pe_.aarch64 = (info & field::aarch64) != 0;
    pe_.secure = (info & (field::non_secure | field::root_or_realm)) == 0;
    const bool has_vmid = (info & field::has_vmid) != 0;
    const bool has_context_id = (info & field::has_context_id) != 0;
    if ((has_vmid && vmid_size_ == 0) || (has_context_id && context_id_size_ == 0)) return {};
    if (has_vmid) pe_.vmid = little_endian(vmid_size_);
    if (has_context_id) pe_.context_id = little_endian(context_id_size_);
    packet.has_context = true;
    return packet;
}

std::optional<SplitPoint> find_split_point(const tracefile::Source& source, Bytes trace, size_t from) {
    const bool has_return_stack = (source.registers.config & etm::config::return_stack) != 0;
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
            // A call that cannot be followed leaves an entry on the return stack that a later return needs.
            if (packet.is_p0() && !(address && context) && has_return_stack) break;
            address |= packet.kind == PacketKind::address_context && packet.has_address;
            context |= packet.has_context;
            usable = !packet.breaks_off() && packet.kind != PacketKind::end && packet.kind != PacketKind::sync;
        }
        sync = find_sync(trace, sync + 1, source.protocol);
    }
    return std::nullopt;
}

}  // namespace cstrace::decode
