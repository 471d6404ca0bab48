// Rewrites plain trace as a trace unit that speculates might have sent it: with wrong paths, which it then takes back.
#pragma once

#include <random>

#include "decode/stream/packets.h"
#include "etm/encoder.h"

namespace cstrace::decode {

class SpeculatingUnit {
public:
    static constexpr uint32_t max_depth = 20;

    explicit SpeculatingUnit(unsigned seed) : random_(seed) {}

    // `plain` comes from etm::Encoder, and has `read_ahead` bytes after it.
    std::vector<uint8_t> rewrite(const tracefile::Source& source, Bytes plain) {
        PacketReader reader(source, plain, 0);
        for (ParsedPacket packet; (packet = reader.next()).kind != PacketKind::end;) {
            const etm::Context context{0, reader.pe().context_id};
            switch (packet.kind) {
            case PacketKind::sync: encoder_.async(); break;
            case PacketKind::trace_info: trace_info(); break;
            case PacketKind::trace_on: encoder_.trace_on(); break;
            case PacketKind::timestamp: encoder_.timestamp(packet.value); break;
            case PacketKind::address_context:
                packet.has_context ? encoder_.address_with_context(packet.value, context)
                                   : encoder_.address(packet.value);
                break;
            case PacketKind::exception:
                encoder_.exception(static_cast<etm::Exception>(packet.exception), packet.value,
                                   packet.address_is_target);
                add_p0();
                break;
            default:
                for (Atoms atoms = atoms_of(packet.value); atoms.count != 0; --atoms.count, atoms.bits >>= 1) {
                    atom((atoms.bits & 1) != 0);
                }
            }
            if (below(6) == 0) commit(below(depth_ + 1));
        }
        commit(depth_);
        return std::move(bytes_);
    }

private:
    uint32_t below(uint32_t limit) { return random_() % limit; }
    void add_p0() { depth_ = std::min(depth_ + 1, max_depth); }

    void put(std::initializer_list<uint32_t> packet) {
        encoder_.flush_atoms();
        bytes_.insert(bytes_.end(), encoder_.bytes().begin(), encoder_.bytes().end());
        bytes_.insert(bytes_.end(), packet.begin(), packet.end());
        encoder_.clear();
    }

    void commit(uint32_t count) {
        put({etm::header::commit, count});
        depth_ -= count;
    }

    void trace_info() {
        put({etm::header::trace_info, etm::trace_info::has_speculation_depth, depth_});
        encoder_.trace_info();  // only to reset its history
        encoder_.clear();
    }

    void atom(bool taken) {
        const bool mispredicts = below(12) == 0;
        encoder_.atom(taken != mispredicts);
        add_p0();
        if (!mispredicts && below(20) != 0) return;
        if (mispredicts && below(2) == 0) encoder_.address(random_() * 4);
        const uint32_t wrong = below(max_depth);
        for (uint32_t i = 0; i < wrong; ++i) wrong_path_element();
        depth_ -= wrong;
        if (mispredicts && wrong <= 1) return put({wrong == 0 ? etm::header::mispredict : etm::header::cancel_2});
        if (mispredicts && wrong <= 5) return put({etm::header::cancel_3 | (wrong - 2) << 1});
        put({etm::header::cancel_1 | (mispredicts ? 1U : 0U), wrong});
    }

    void wrong_path_element() {
        below(10) == 0 ? encoder_.exception(etm::Exception::data_fault, random_() * 4) : encoder_.atom(below(3) != 0);
        add_p0();
        if (below(5) == 0) encoder_.address(0x1000 + below(200) * 4);
        if (below(30) == 0) encoder_.address_with_context(random_() * 4, {1, 999});
    }

    std::mt19937 random_;
    etm::Encoder<> encoder_;
    std::vector<uint8_t> bytes_;
    uint32_t depth_ = 0;
};

}  // namespace cstrace::decode
