#pragma once

#include "capture/emulator/plugin/block.h"
#include "capture/emulator/plugin/condition_counter.h"
#include "capture/emulator/plugin/signal_frames.h"
#include "capture/emulator/plugin/slot_writer.h"

namespace cstrace::capture::qemu {

// Turns the blocks that one thread enters into the packets of a trace unit that traces EL0 only.
//
// How a block was left shows only when the next is entered, so the trace is always one block behind.
class ThreadTracer {
public:
    ThreadTracer(Channel& channel, const ThreadStart& start);

    SlotWriter& slot_writer() { return slot_writer_; }
    bool has_begun() const { return block_ != &no_block; }

    // Generated code advances the slot's own checkpoint, through `page`, whose address it can hold across a fork.
    void map_checkpoint_at(void* page);
    // Generated code advances `word`, which the recorder cannot see. The slot's checkpoint is then the first of the
    // block, but for when the thread faults, makes a system call or dies.
    void advance_checkpoint_in(void* word) { advanced_ = static_cast<std::atomic<uint64_t>*>(word); }

    // Most blocks follow a direct branch, and cost one atom. That path calls nothing, so it saves no registers.
    [[gnu::always_inline]] void enter(const Block& next) {
        const Block& last = *block_;
        if (advanced_->load(std::memory_order_relaxed) != last.last_checkpoint ||
            next.is_handler.load(std::memory_order_relaxed)) [[unlikely]] {
            return enter_after_other_exit(next);
        }
        const uint64_t to = next.start;
        const bool taken = to == last.if_taken;
        const bool direct = std::min(to ^ last.if_taken, to ^ last.if_not_taken) == 0;
        if (!direct) return enter_after_indirect_exit(next);
        if (is_at_limit() || !slot_.encoder.has_room_for_atom()) return enter_after_plain_exit(next);
        set_checkpoint(Checkpoint::encoding);
        slot_.encoder.queue_atom(taken);
        arrive(next);
    }

    void set_checkpoint(uint64_t word) {
        std::atomic_signal_fence(std::memory_order_seq_cst);  // a fatal signal must find the slot as `word` says
        checkpoint_->store(word, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);
    }

    // At a condition with no branch; `key` is a ConditionKey.
    void count_condition(uint64_t key) { conditions_.count(key, cpu_.nzcv()); }
    const guest::Cpu& cpu() const { return cpu_; }
    bool has_registers() const { return cpu_.has_registers(); }

    // From the host's signal handler.
    void on_fault() { publish_checkpoint(Checkpoint::faulted); }
    void on_fatal_signal() { publish_checkpoint(*checkpoint_ & Checkpoint::faulted); }
    void on_system_call() {
        set_checkpoint(block_->last_checkpoint);
        if (channel_.timestamps) system_call_time_ = monotonic_time();
    }
    void on_sigreturn() { frames_.on_sigreturn(); }
    // In a system call that may not return: sends the recorder all trace up to the call.
    void flush_at_system_call();

private:
    // What a decoder knows once it has read all packets so far.
    enum class DecoderState : uint8_t { at_block, at_unconfirmed_target, before_block };

    void arrive(const Block& next) {
        block_ = &next;
        const uint64_t first = next.first_checkpoint;
        advanced_->store(first, std::memory_order_relaxed);
        set_checkpoint(first);
    }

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

    [[gnu::noinline]] void enter_after_indirect_exit(const Block& next);
    [[gnu::noinline]] void enter_after_plain_exit(const Block& next);
    [[gnu::noinline]] void enter_after_other_exit(const Block& next);
    void publish_checkpoint(uint64_t flags);
    void trace_other_exit(uint64_t checkpoint, const Block& next);
    bool trace_branch(const Block& last, uint64_t to);
    void trace_signal(uint64_t checkpoint, const Interruption& interruption);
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
    std::atomic<uint64_t>* checkpoint_;  // the slot's
    std::atomic<uint64_t>* advanced_;    // what generated code advances; may be the same
    const Block* block_ = &no_block;
    guest::Cpu cpu_;
    uint64_t system_call_time_ = 0;  // when the last began: it is traced only once it has returned
    SignalFrames frames_{cpu_};
    ConditionCounter conditions_{slot_writer_};
};

}  // namespace cstrace::capture::qemu
