// The reference engine: OpenCSD's elements as path events, with the checks that the library leaves out.
#pragma once

#include <optional>

#include "decode/driver/event_emitter.h"
#include "decode/opencsd/tree.h"

namespace cstrace::decode {

class OpenCsdEngine final : private OpenCsdTree::Client {
public:
    // Decodes from `start.sync`, and reports from `start.offset`.
    OpenCsdEngine(EventEmitter& emitter, SplitPoint start);

    // `end` is just after a packet that stands for instructions, or is the end of the piece.
    void run(size_t end);
    // Whether the last byte was decoded as atoms, and nothing after it has been reported. A damaged packet may have
    // swallowed the sync before it.
    bool is_in_step() const {
        return last_element_ + 1 == offset_ && blamed_ != offset_ && emitter_.space() != nullptr;
    }

private:
    void on_element(size_t offset, const ocsd_generic_trace_elem& element) override;
    size_t read_code(uint64_t address, std::span<uint8_t> into) override;

    void on_context(size_t offset, const ocsd_generic_trace_elem& element);
    bool is_exception_at(size_t offset) const;
    void on_missing_code(size_t offset, uint64_t address);
    void on_range(size_t offset, const ocsd_generic_trace_elem& element);
    void on_exception(const ocsd_generic_trace_elem& element);
    void on_lost_sync(size_t offset, unsync_info_t reason);
    void arrive(uint64_t address);
    void check_atom(size_t offset, const Block& block, bool taken);
    void forget_position() { previous_ = nullptr; }
    void forget_state();
    void finish();
    void report_bad_packet(std::optional<size_t> start);
    void report_crash();
    bool ends_inside_packet() const;
    size_t last_sync() const;
    std::optional<uint64_t> m_profile_return() const;

    EventEmitter& emitter_;
    const tracefile::Source& source_;
    const Bytes trace_;
    const size_t reports_from_;
    size_t offset_;
    const size_t padding_start_;  // only zeros follow
    const bool checks_packets_;
    OpenCsdTree tree_;

    bool finished_ = false;
    bool aarch64_ = false;
    bool overflow_reported_ = false;
    const SpanBlock* previous_ = nullptr;  // the last run, unless the path was broken since
    bool previous_taken_ = false;
    bool previous_cut_short_ = false;
    std::optional<uint64_t> resumes_at_;  // the start of the instruction that the coming exception interrupted
    size_t last_element_ = 0;             // the offsets of their packets
    size_t last_atoms_ = 0;
    size_t blamed_ = 0;
    uint32_t runs_of_packet_ = 0;
    size_t read_since_element_ = 0;
};

}  // namespace cstrace::decode
