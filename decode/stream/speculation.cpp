#include "decode/stream/speculation.h"

#include <algorithm>
#include <utility>

#include "decode/stream/address_forms.h"

namespace cstrace::decode {
namespace {

// Far more than a trace unit's speculation depth. It bounds the work that damaged trace can cause.
constexpr size_t most_elements_rewound = 4096;
constexpr size_t most_in_a_burst = 1024;  // bytes, and so packets

uint8_t* put_continued(uint8_t* to, uint32_t value) {
    for (; value > 0x7f; value >>= 7) *to++ = 0x80 | (value & 0x7f);
    *to++ = value;
    return to;
}

// The payload of a 64-bit long address packet.
uint8_t* put_address(uint8_t* to, uint64_t address, bool thumb) {
    const uint64_t payload = thumb ? (address & ~uint64_t{0xff}) | (address >> 1 & 0x7f)
                                   : (address & ~uint64_t{0xffff}) | (address >> 1 & 0x7f00) | (address >> 2 & 0x7f);
    std::memcpy(to, &payload, sizeof payload);
    return to + sizeof payload;
}

}  // namespace

bool SpeculationResolver::applies_to(const tracefile::Source& source) {
    tracefile::Source plain = source;
    plain.registers.idr8 = 0;
    return source.registers.idr8 != 0 && has_whole_path(plain) && !etm::is_m_profile(source.core);
}

SpeculationResolver::SpeculationResolver(const tracefile::Source& source)
    : reader_(source, {}, 0),
      max_depth_(source.registers.idr8),
      transactions_are_p0_(etm::idr0::commtrans.of(source.registers.idr0) == 0) {}

void SpeculationResolver::resolve(Stream& raw, Stream& plain, bool last) {
    raw.reserve(read_ahead);
    raw_marks_ = raw.marks;
    const Bytes trace = raw.bytes();
    // A run of zeros may be the start of a sync, or padding. Either way there is no packet in it yet.
    const size_t used = as_text(trace).find_last_not_of('\0') + 1;
    const size_t stop = last ? used : std::min(used, trace.size() - std::min(trace.size(), read_ahead));
    reader_.continue_in(trace);
    size_t release_at = most_in_a_burst;
    while (reader_.offset() < stop) {
        // Releasing early keeps what is held in the processor's cache.
        if (elements_.size() >= release_at) {
            release(plain);
            release_at = 2 * elements_.size() + most_in_a_burst;
        }
        if (sync_ == Sync::complete && unseen_ == 0 && reader_.pe().aarch64) take_burst(stop);
        if (reader_.offset() >= stop) break;
        const size_t offset = reader_.offset();
        if (sync_ == Sync::never || sync_ == Sync::lost) {
            reader_.move_to(seek_sync(trace, offset, last));
        } else if (!take_packet()) {
            constexpr std::array<uint8_t, 1> reserved_header{0x08};
            end_speculation(reserved_header);
            sync_ = Sync::lost;
            reader_.move_to(offset + 1);
        }
    }
    if (last) {
        constexpr std::array discard{etm::header::extension, etm::extension::discard};
        end_speculation(seen_ != 0 ? Bytes(discard) : Bytes());
    }
    release(plain);
    raw.drop_front(last ? trace.size() : reader_.offset());
}

// Returns where to go on. What comes before the first sync is passed on, to be accounted for as in any other trace.
size_t SpeculationResolver::seek_sync(Bytes trace, size_t from, bool last) {
    size_t sync = find_sync(trace, from, etm::Protocol::etmv4);
    const bool found = sync < trace.size();
    if (!found && !last) sync -= etm::alignment_sync.size();
    if (sync_ == Sync::never) held_.append(trace.subspan(from, sync - from));
    if (found) sync_ = Sync::awaiting_info;
    return sync;
}

// Takes atoms, A64 addresses and short commits as take_packet() would, with all state in registers. Those are nearly
// all packets.
void SpeculationResolver::take_burst(size_t stop) {
    constexpr size_t longest_address = 1 + sizeof(uint64_t);
    const Bytes trace = reader_.trace();
    const uint8_t* at = trace.data() + reader_.offset();
    const size_t whole = trace.size() - std::min(trace.size(), longest_address);  // no packet before it is cut short
    const uint8_t* const end = trace.data() + std::min({stop, whole, reader_.offset() + most_in_a_burst});
    held_.reserve(most_in_a_burst * longest_address);
    uint8_t* const held = held_.storage.data();
    auto size = static_cast<uint32_t>(held_.size);
    std::array<Element, most_in_a_burst> elements;
    Element* element = elements.data();
    AddressHistory::Borrowed history(reader_.history());
    uint32_t seen = seen_;
    for (const uint32_t max_depth = max_depth_; at < end;) {
        if (is_atom_header(*at)) {
            seen = std::min(seen + atoms_of(*at).count, max_depth);
            *element++ = {size, Class::atoms};
            held[size++] = *at++;
        } else if (const AddressPacket packet(at); packet.size() != 0) {
            const uint64_t address = packet.read(history);
            history.push(address);
            at += packet.size();
            *element++ = {size, Class::address};
            held[size] = etm::header::long_address_64_is0;
            put_address(held + size + 1, address, false);
            size += longest_address;
        } else if (*at == etm::header::commit && at[1] < 0x80 && at[1] <= seen) {
            seen -= at[1];
            at += 2;
        } else {
            break;
        }
    }
    seen_ = seen;
    held_.size = size;
    elements_.insert(elements_.end(), elements.data(), element);
    reader_.move_to(at - trace.data());
}

// False for damage.
bool SpeculationResolver::take_packet() {
    const size_t offset = reader_.offset();
    const uint8_t* const at = reader_.trace().data() + offset;
    if (is_atom_header(*at) && sync_ == Sync::complete) {
        reader_.move_to(offset + 1);
        uint8_t* const to = begin(Class::atoms);
        *to = *at;
        end(to + 1);
        add_p0(atoms_of(*at).count);
        return true;
    }
    const ParsedPacket packet = reader_.next();
    if (packet.kind == PacketKind::unknown) {
        if (reader_.is_cut_short() && offset + read_ahead > reader_.trace().size()) {
            end_speculation(std::array{etm::header::long_address_64_is0});
            return true;
        }
        reader_.move_to(offset);
        return sync_ == Sync::complete && take_opaque_packet();
    }
    const Bytes bytes(at, reader_.offset() - offset);
    if (packet.kind == PacketKind::trace_info) return take_trace_info(packet);
    if (packet.kind == PacketKind::sync) {
        mark();
        add(Class::lasting, bytes);
    } else if (packet.breaks_off()) {
        end_speculation(bytes);
        sync_ = Sync::awaiting_info;
    }
    if (sync_ != Sync::complete) return true;

    switch (packet.kind) {
    case PacketKind::resolution: return take_resolution(packet.resolution);
    case PacketKind::cycles: add_cycles(packet.value); return commit(packet.resolution.commit);
    case PacketKind::timestamp: add(Class::lasting, bytes); break;
    case PacketKind::trace_on:
        mark();
        add(Class::cancellable, bytes);
        break;
    case PacketKind::address_context: take_address_context(packet); break;
    case PacketKind::ignorable:
        // The context that this repeats may have been cancelled.
        if (*at == etm::header::same_context && has_context_) take_address_context({.has_context = true});
        break;
    case PacketKind::exception: {
        uint8_t* to = std::copy_n(at, 2, begin(Class::other_p0));
        *to = (packet.has_context ? etm::header::address_context_64_is0 : etm::header::long_address_64_is0) +
              static_cast<uint8_t>(packet.thumb);
        to = put_address(to + 1, packet.value, packet.thumb);
        end(packet.has_context ? put_context(to) : to);
        add_p0(1);
        break;
    }
    case PacketKind::source_address: {
        uint8_t* const to = begin(Class::other_p0);
        *to = etm::header::source_long_64 + static_cast<uint8_t>(packet.thumb);
        end(put_address(to + 1, packet.value, packet.thumb));
        add_p0(1);
        break;
    }
    default: break;
    }
    return true;
}

// ETE packets that only OpenCSD decodes. They must still be counted, and cancelled, with the rest.
bool SpeculationResolver::take_opaque_packet() {
    if (reader_.version() < etm::version::ete) return false;
    const Bytes rest = reader_.trace().subspan(reader_.offset());
    const auto type = static_cast<etm::Exception>(rest.data()[1] >> 1 & 31);
    size_t size = 1;
    Class kind = Class::cancellable;
    if (rest[0] == etm::header::exception &&
        (type == etm::Exception::reset || type == etm::Exception::transaction_failure)) {
        size = 3;
        kind = Class::other_p0;
    } else if (rest[0] == etm::header::instrumentation) {
        size = 10;
    } else if (rest[0] == etm::header::transaction_start) {
        if (transactions_are_p0_) kind = Class::other_p0;
    } else if (rest[0] != etm::header::transaction_commit) {
        return false;
    }
    if (size > rest.size()) return false;
    add(kind, rest.first(size));
    if (kind == Class::other_p0) add_p0(1);
    reader_.move_to(reader_.offset() + size);
    return true;
}

bool SpeculationResolver::take_trace_info(const ParsedPacket& packet) {
    const uint64_t depth = packet.value;
    if (std::exchange(sync_, Sync::complete) != Sync::complete) unseen_ = depth;
    if (depth != seen_ + unseen_ || depth > max_depth_) return false;
    uint8_t* to = begin(Class::lasting);
    *to++ = etm::header::trace_info;
    *to++ = etm::trace_info::has_info | etm::trace_info::has_cycle_threshold;
    *to++ = reader_.counts_cycles() ? etm::trace_info::counts_cycles : 0;
    end(put_continued(to, reader_.cycle_threshold()));
    return true;
}

bool SpeculationResolver::take_resolution(const Resolution& resolution) {
    add_atoms(resolution.atoms);
    add_p0(resolution.atoms.count);
    return commit(resolution.commit) && rewind(resolution.cancel, resolution.mispredict);
}

// The two go apart, because a mispredict drops the address and keeps the context.
void SpeculationResolver::take_address_context(const ParsedPacket& packet) {
    if (packet.has_context) {
        has_context_ = true;
        mark();
        uint8_t* const to = begin(Class::cancellable);
        *to = etm::header::context;
        end(put_context(to + 1));
    }
    if (packet.has_address) {
        uint8_t* const to = begin(Class::address);
        *to = etm::header::long_address_64_is0 + static_cast<uint8_t>(packet.thumb);
        end(put_address(to + 1, packet.value, packet.thumb));
    }
}

// Nothing uncommitted will be resolved now. `packet` tells the engines why.
void SpeculationResolver::end_speculation(Bytes packet) {
    unseen_ = 0;
    while (seen_ != 0 && !elements_.empty()) {
        const Element newest = elements_.back();
        const uint32_t count = p0_count(newest);
        if (count > seen_) {
            rewind(seen_, false);
        } else {
            seen_ -= count;
            held_.size = newest.offset;
            elements_.pop_back();
        }
    }
    seen_ = 0;
    elements_.clear();
    held_.append(packet);
}

// Room for one packet, which end() completes.
uint8_t* SpeculationResolver::begin(Class kind) {
    held_.reserve(read_ahead);
    elements_.push_back({static_cast<uint32_t>(held_.size), kind});
    return held_.storage.data() + held_.size;
}

void SpeculationResolver::add(Class kind, Bytes packet) { end(std::ranges::copy(packet, begin(kind)).out); }

void SpeculationResolver::add_atoms(Atoms atoms) {
    constexpr std::array headers{etm::header::atom_1, etm::header::atom_2, etm::header::atom_3};
    while (atoms.count != 0) {
        const uint32_t count = std::min(atoms.count, 3U);
        uint8_t* const to = begin(Class::atoms);
        *to = headers[count - 1] | (atoms.bits & ((1U << count) - 1));
        end(to + 1);
        atoms = {atoms.bits >> count, atoms.count - count};
    }
}

// An element beyond the greatest depth commits the oldest, with no packet to say so.
void SpeculationResolver::add_p0(uint32_t count) {
    seen_ += count;
    if (const uint64_t depth = uint64_t{seen_} + unseen_; depth > max_depth_) commit(depth - max_depth_);
}

// In the one format that can commit nothing.
void SpeculationResolver::add_cycles(uint32_t cycles) {
    const bool known = cycles != 0;
    uint8_t* to = begin(Class::lasting);
    *to++ = etm::header::cycle_count_1 | (known ? 0 : 1);
    if (reader_.cycles_carry_commits()) *to++ = 0;
    end(known ? put_continued(to, cycles - reader_.cycle_threshold()) : to);
}

// With its IDs even if they did not change, since the packet that last gave them may be cancelled.
uint8_t* SpeculationResolver::put_context(uint8_t* to) const {
    using namespace etm::context_info;
    const PeContext& pe = reader_.pe();
    *to++ = (reader_.context_info() & ~(has_vmid | has_context_id)) | (pe.vmid ? has_vmid : 0) |
            (pe.context_id ? has_context_id : 0);
    for (unsigned i = 0; pe.vmid && i < reader_.vmid_size(); ++i) *to++ = *pe.vmid >> (8 * i);
    for (unsigned i = 0; pe.context_id && i < sizeof(uint32_t); ++i) *to++ = *pe.context_id >> (8 * i);
    return to;
}

// Keeps the frame of the packet just read, at the places where an ordered walk may turn to this source.
void SpeculationResolver::mark() {
    if (!raw_marks_.empty()) held_.marks.push_back({held_.size, frame_at(raw_marks_, reader_.offset())});
}

bool SpeculationResolver::commit(uint32_t count) {
    const uint32_t of_unseen = std::min(count, unseen_);
    if (count - of_unseen > seen_) return false;
    unseen_ -= of_unseen;
    seen_ -= count - of_unseen;
    return true;
}

// Takes elements off the end until `cancel` P0 elements are gone, and with `mispredict` on to the atom to flip. Those
// that survive are then put back.
bool SpeculationResolver::rewind(uint32_t cancel, bool mispredict) {
    if (uint64_t{cancel} + (mispredict ? 1 : 0) > uint64_t{seen_} + unseen_) return false;
    const uint32_t of_unseen = cancel - std::min(cancel, seen_);
    unseen_ -= of_unseen;
    seen_ -= cancel - of_unseen;
    uint32_t passed = 0;  // P0 elements that stay, and are newer than the atom to flip
    set_aside_.clear();
    while ((cancel != 0 || mispredict) && !elements_.empty() && set_aside_.size() < most_elements_rewound) {
        const Element element = elements_.back();
        const Bytes packet = held_.bytes().subspan(element.offset);
        if (cancel == 0 && passed >= seen_ && p0_count(element) != 0) break;
        elements_.pop_back();
        held_.size = element.offset;
        if (element.kind == Class::atoms) {
            Atoms atoms = atoms_of(packet[0]);
            const uint32_t cancelled = std::min(cancel, atoms.count);
            cancel -= cancelled;
            atoms.count -= cancelled;
            if (atoms.count != 0 && std::exchange(mispredict, false)) atoms.bits ^= 1U << (atoms.count - 1);
            add_atoms(atoms);
        } else if (cancel != 0 && element.kind != Class::lasting) {
            if (element.kind == Class::other_p0) --cancel;
        } else if (element.kind != Class::address) {
            if (element.kind == Class::other_p0) ++passed;
            set_aside_.emplace_back(element.kind, as_text(packet));
        }
    }
    while (!held_.marks.empty() && held_.marks.back().offset > held_.size) held_.marks.pop_back();
    std::ranges::reverse(set_aside_);
    for (const auto& [kind, packet] : set_aside_) add(kind, as_bytes(packet));
    return set_aside_.size() < most_elements_rewound && (!mispredict || unseen_ != 0);
}

uint32_t SpeculationResolver::p0_count(const Element& element) const {
    if (element.kind == Class::atoms) return atoms_of(held_.storage[element.offset]).count;
    return element.kind == Class::other_p0 ? 1 : 0;
}

// Hands on all before the oldest uncommitted element.
void SpeculationResolver::release(Stream& plain) {
    size_t first = unseen_ != 0 ? 0 : elements_.size();
    for (uint32_t found = 0; found < seen_ && first != 0;) found += p0_count(elements_[--first]);
    const size_t size = first == elements_.size() ? held_.size : elements_[first].offset;
    for (const Mark& each : held_.marks) {
        if (each.offset < size) plain.marks.push_back({plain.size + each.offset, each.frame});
    }
    std::erase_if(held_.marks, [size](const Mark& each) { return each.offset < size; });
    plain.append(held_.bytes().first(size));
    held_.drop_front(size);
    elements_.erase(elements_.begin(), elements_.begin() + first);
    for (Element& element : elements_) element.offset -= size;
}

}  // namespace cstrace::decode
