#pragma once

#include "capture/emulator/plugin/block.h"
#include "capture/emulator/plugin/guest.h"
#include "capture/emulator/plugin/slot_writer.h"

namespace cstrace::capture::qemu {

// Turns the blocks that one thread enters into the packets of a trace unit that traces EL0 only.
//
// How a block was left shows only when the next is entered, so the trace is always one block behind.
class ThreadTracer {
public:
    ThreadTracer(Channel& channel, int32_t parent_pid, int32_t parent_tid, uint64_t start_time);

    SlotWriter& slot_writer() { return slot_writer_; }
    // Makes the thread reach its checkpoint through `page`, whose address generated code can hold across a fork.
    void map_checkpoint_at(void* page);
    bool has_begun() const { return block_ != &no_block; }

    void enter(const Block& next) {
        const Block& last = *block_;
        const uint64_t checkpoint = checkpoint_->load(std::memory_order_relaxed);
        set_checkpoint(Checkpoint::encoding);
        const bool undisturbed = checkpoint == last.last_checkpoint && !next.is_handler.load(std::memory_order_relaxed);
        if (!undisturbed || !trace_plain_exit(last, next.start)) [[unlikely]] {
            trace_other_exit(checkpoint, next);
        }
        block_ = &next;
        set_checkpoint(next.first_checkpoint);
    }

    void set_checkpoint(uint64_t word) {
        std::atomic_signal_fence(std::memory_order_seq_cst);  // a fatal signal must find the slot as `word` says
        checkpoint_->store(word, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);
    }

    // From the host's signal handler.
    void on_fault();
    void on_sigreturn() { frames_.on_sigreturn(); }
    // In a system call that may not return: sends the recorder all trace up to the call.
    void flush_at_system_call();

private:
    // What a decoder knows once it has read all packets so far.
    enum class DecoderState : uint8_t { at_block, at_unconfirmed_target, before_block };

    bool trace_plain_exit(const Block& last, uint64_t to) {
        DecoderState state = DecoderState::at_block;
        if (std::min(to ^ last.if_taken, to ^ last.if_not_taken) == 0) {
            slot_.encoder.atom(to == last.if_taken);
        } else if (last.exit == Block::Exit::indirect) {
            slot_.encoder.atom(true);
            slot_.encoder.address(to);
            state = DecoderState::at_unconfirmed_target;
        } else if (last.exit == Block::Exit::none && to == last.end) {
            state = DecoderState::before_block;
        } else {
            return false;
        }
        if (is_at_limit()) [[unlikely]] {
            reach_limit(to, state);
        }
        return true;
    }

    bool is_at_limit() const { return slot_.encoder.bytes().size() >= slot_.limit.load(std::memory_order_relaxed); }
    bool is_fragment_full() const { return slot_.buffers[slot_.filling & 1].size >= FragmentBuffer::wanted_size; }

    void trace_other_exit(uint64_t checkpoint, const Block& next);
    bool trace_branch(const Block& last, uint64_t to);
    void trace_signal(uint64_t checkpoint, const guest::Interruption& interruption);
    void trace_exception(etm::Exception type, uint64_t address);
    void resume(uint64_t address);
    void reach_limit(uint64_t address, DecoderState state);
    void synchronise();
    void trace_address_context(uint64_t address);
    void end_fragment();

    static const Block no_block;

    Channel& channel_;
    SlotWriter slot_writer_;
    Slot& slot_;
    std::atomic<uint64_t>* checkpoint_;
    const Block* block_ = &no_block;
    guest::SignalFrames frames_;
};

}  // namespace cstrace::capture::qemu
