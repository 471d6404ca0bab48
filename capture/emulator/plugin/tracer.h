#pragma once

#include "capture/emulator/plugin/block.h"
#include "capture/emulator/plugin/guest.h"
#include "capture/emulator/plugin/outbox.h"

namespace cstrace::capture::qemu {

// Turns the blocks that one thread enters into the packets of a trace unit that traces EL0 only.
//
// How a block was left shows only when the next is entered, so the trace is always one block behind.
class Tracer {
public:
    Tracer(Channel& channel, int32_t parent_pid, int32_t parent_tid, uint64_t start_time);

    Outbox& outbox() { return outbox_; }
    // Makes the thread reach its progress word through `page`, whose address generated code can hold across a fork.
    void map_progress_at(void* page);
    bool has_begun() const { return block_ != &no_block; }

    void enter(const Block& next) {
        const Block& last = *block_;
        const uint64_t progress = progress_->load(std::memory_order_relaxed);
        set_progress(Progress::encoding);
        const bool undisturbed = progress == last.last_progress && !next.is_handler.load(std::memory_order_relaxed);
        if (!undisturbed || !leave_normally(last, next.start)) [[unlikely]] {
            leave_unusually(progress, next);
        }
        block_ = &next;
        set_progress(next.first_progress);
    }

    void set_progress(uint64_t word) {
        std::atomic_signal_fence(std::memory_order_seq_cst);  // a fatal signal must find the slot as `word` says
        progress_->store(word, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);
    }

    // From the host's signal handler.
    void on_fault();
    void on_sigreturn() { frames_.on_sigreturn(); }
    // In a system call that may not return: hands over all trace up to it.
    void hand_over();

private:
    // What a decoder knows once it has read all packets so far.
    enum class Position : uint8_t { at_block, at_unconfirmed_target, before_block };

    bool leave_normally(const Block& last, uint64_t to) {
        Position position = Position::at_block;
        if (std::min(to ^ last.if_taken, to ^ last.if_not_taken) == 0) {
            slot_.encoder.atom(to == last.if_taken);
        } else if (last.exit == Block::Exit::indirect) {
            slot_.encoder.atom(true);
            slot_.encoder.address(to);
            position = Position::at_unconfirmed_target;
        } else if (last.exit == Block::Exit::none && to == last.end) {
            position = Position::before_block;
        } else {
            return false;
        }
        if (is_due()) [[unlikely]] {
            pause(to, position);
        }
        return true;
    }

    bool is_due() const { return slot_.encoder.bytes().size() >= slot_.limit.load(std::memory_order_relaxed); }
    bool is_fragment_full() const { return slot_.buffers[slot_.filling & 1].size >= FragmentBuffer::wanted_size; }

    void leave_unusually(uint64_t progress, const Block& next);
    bool trace_branch(const Block& last, uint64_t to);
    void trace_signal(uint64_t progress, const guest::Interruption& interruption);
    void trace_exception(etm::Exception type, uint64_t address);
    void resume(uint64_t address);
    void pause(uint64_t address, Position position);
    void synchronise();
    void give_position(uint64_t address);
    void end_fragment();

    static const Block no_block;

    Channel& channel_;
    Outbox outbox_;
    Slot& slot_;
    std::atomic<uint64_t>* progress_;
    const Block* block_ = &no_block;
    guest::SignalFrames frames_;
};

}  // namespace cstrace::capture::qemu
