#include "capture/emulator/plugin/thread_tracer.h"

#include <sys/mman.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <utility>

namespace cstrace::capture::qemu {
namespace {

etm::Exception exception_for(int signal, bool in_block) {
    switch (signal) {
    case SIGSEGV:
    case SIGBUS: return in_block ? etm::Exception::data_fault : etm::Exception::instruction_fault;
    case SIGILL:
    case SIGFPE: return etm::Exception::trap;
    case SIGTRAP: return etm::Exception::instruction_debug;
    default: return etm::Exception::irq;
    }
}

bool can_lead_to(const Block& block, uint64_t address, const guest::Cpu& cpu) {
    switch (block.exit) {
    case Block::Exit::direct: return address == block.if_taken || address == block.if_not_taken;
    case Block::Exit::indirect: return cpu.leads_to(block.last_word, address);
    default: return address == block.end;
    }
}

}  // namespace

const Block ThreadTracer::no_block{.last_checkpoint = Checkpoint::word(Checkpoint::Kind::nothing, Block::no_address)};

ThreadTracer::ThreadTracer(Channel& channel, const ThreadStart& start)
    : channel_(channel),
      slot_writer_(channel, start),
      slot_(slot_writer_.slot()),
      checkpoint_(&slot_.checkpoint),
      advanced_(checkpoint_) {
    set_checkpoint(no_block.last_checkpoint);
}

void ThreadTracer::map_checkpoint_at(void* page) {
    const auto size = static_cast<size_t>(::getpagesize());
    void* mapped = slot_writer_.is_shared()
                       ? ::mremap(&slot_, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, page)
                       : ::mmap(page, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    if (mapped != page) {
        std::perror("cstrace: cannot map the emulator's shared memory");
        std::_Exit(125);
    }
    checkpoint_ = advanced_ = static_cast<std::atomic<uint64_t>*>(page);
}

void ThreadTracer::publish_checkpoint(uint64_t flags) {
    if (has_begun() && *checkpoint_ != Checkpoint::encoding) set_checkpoint(*advanced_ | flags);
}

// Like enter_after_plain_exit(), where the exit was no direct branch, and so was most likely an indirect one.
void ThreadTracer::enter_after_indirect_exit(const Block& next) {
    Slot::Encoder& encoder = slot_.encoder;
    const uint64_t to = next.start;
    if (block_->exit != Block::Exit::indirect || is_at_limit() || !encoder.is_near_branch(to)) [[unlikely]] {
        return enter_after_plain_exit(next);
    }
    set_checkpoint(Checkpoint::encoding);
    encoder.near_branch(to);
    arrive(next);
}

// The last block ran to its end, and `next` is no signal handler.
void ThreadTracer::enter_after_plain_exit(const Block& next) {
    set_checkpoint(Checkpoint::encoding);
    if (!trace_plain_exit(*block_, next.start)) trace_other_exit(block_->last_checkpoint, next);
    arrive(next);
}

void ThreadTracer::enter_after_other_exit(const Block& next) {
    const uint64_t checkpoint = *advanced_;
    set_checkpoint(Checkpoint::encoding);
    trace_other_exit(checkpoint, next);
    arrive(next);
}

void ThreadTracer::flush_at_system_call() {
    if (!has_begun()) return;
    set_checkpoint(Checkpoint::encoding);
    trace_exception(etm::Exception::call, block_->end);
    end_fragment();
    block_ = &no_block;
    set_checkpoint(no_block.last_checkpoint);
}

void ThreadTracer::trace_other_exit(uint64_t checkpoint, const Block& next) {
    checkpoint &= ~Checkpoint::faulted;
    const Block& last = *block_;
    const bool finished = checkpoint == last.last_checkpoint;
    const uint64_t stop = Checkpoint::address(checkpoint);
    const std::optional<Interruption> signal =
        next.is_handler ? frames_.on_handler(!finished || !can_lead_to(last, next.start, cpu_)) : std::nullopt;
    const bool may_be_signal = next.is_handler && !cpu_.has_registers() && last.exit == Block::Exit::indirect;

    // QEMU starts some atomic accesses again, with other threads held.
    if (has_begun() && !signal && Checkpoint::kind(checkpoint) == Checkpoint::Kind::access && next.start == stop)
        return;

    if (!has_begun()) {
        slot_.take_fragment_time();  // there is nothing yet for an earlier change of code to cut off
        synchronise();
    } else if (finished && last.exit == Block::Exit::system_call) {
        trace_exception(etm::Exception::call, last.end);
    } else if (signal) {
        trace_signal(checkpoint, *signal);
    } else if (!finished) {
        trace_exception(etm::Exception::data_fault, stop);
    } else if (!may_be_signal && trace_plain_exit(last, next.start)) {
        return;
    } else if (last.exit == Block::Exit::to_next && trace_branch(last, next.start)) {
        if (is_at_limit()) reach_limit(next.start, DecoderState::at_block);
        return;
    } else {
        ++channel_.lost_branches;
        trace_exception(etm::Exception::irq, stop);
    }
    resume(next.start);
}

// False if `last` cannot have gone there.
bool ThreadTracer::trace_branch(const Block& last, uint64_t to) {
    switch (last.exit) {
    case Block::Exit::direct:
        if (to != last.if_taken && to != last.if_not_taken) return false;
        slot_.encoder.atom(to == last.if_taken);
        return true;
    case Block::Exit::to_next:
        if (to != last.end) return false;
        slot_.encoder.atom(cpu_.is_taken(last.last_word).value_or(false));
        return true;
    case Block::Exit::indirect:
        slot_.encoder.atom(true);
        slot_.encoder.address(to);
        return true;
    default: return to == last.end;
    }
}

// QEMU delivers a fault at its instruction, and any other signal between blocks.
void ThreadTracer::trace_signal(uint64_t checkpoint, const Interruption& interruption) {
    const Block& last = *block_;
    const uint64_t stop = Checkpoint::address(checkpoint);
    const bool is_fault = exception_for(interruption.signal, true) != etm::Exception::irq;
    if (checkpoint != last.last_checkpoint || (is_fault && interruption.address == stop)) {
        trace_exception(exception_for(interruption.signal, true), stop);
    } else if (trace_branch(last, interruption.address)) {
        trace_exception(exception_for(interruption.signal, false), interruption.address);
    } else {
        ++channel_.lost_branches;
        trace_exception(etm::Exception::irq, stop);
    }
}

void ThreadTracer::trace_exception(etm::Exception type, uint64_t address) {
    slot_.encoder.exception(type, address);
    if (channel_.timestamps)
        slot_.encoder.timestamp(type == etm::Exception::call ? system_call_time_ : monotonic_time());
}

// After an exception, or at the thread's start.
void ThreadTracer::resume(uint64_t address) {
    if (has_begun() && is_at_limit()) {
        slot_.limit = etm::sync_period;
        if (slot_.cut_time != 0 || is_fragment_full()) end_fragment();
        synchronise();
    }
    slot_.encoder.trace_on();
    trace_address_context(address);
}

// A synchronisation point or the end of the fragment is due. A fragment can end only where a decoder has accounted
// for every instruction and branch target; failing that, an interrupt makes such a place, as it does on hardware.
void ThreadTracer::reach_limit(uint64_t address, DecoderState state) {
    const bool period_over = slot_.encoder.bytes().size() >= etm::sync_period;
    const bool cut = slot_.cut_time != 0;
    if (state == DecoderState::before_block && !cut) return;
    const bool full = is_fragment_full();
    if (full && state != DecoderState::at_block && !cut && !period_over) return;

    if (full || cut) {
        if (state != DecoderState::at_block) slot_.encoder.exception(etm::Exception::irq, address);
        if (channel_.timestamps) slot_.encoder.timestamp(monotonic_time());
        end_fragment();
    }
    synchronise();
    if (full || cut) slot_.encoder.trace_on();
    trace_address_context(address);
}

void ThreadTracer::synchronise() {
    slot_.flush_encoder();
    slot_.limit = etm::sync_period;
    if (slot_.cut_time != 0 || is_fragment_full()) slot_.limit = 0;
    slot_.encoder.async();
    slot_.encoder.trace_info();
}

void ThreadTracer::trace_address_context(uint64_t address) {
    slot_.encoder.address_with_context(address, {.context_id = static_cast<uint32_t>(slot_.tid)});
    if (channel_.timestamps) slot_.encoder.timestamp(monotonic_time());
}

void ThreadTracer::end_fragment() {
    slot_.flush_encoder();
    if (channel_.is_in_parts) conditions_.hand_over();
    slot_writer_.wait_until_taken();
    slot_writer_.post({.kind = Message::Kind::fragment,
                       .time = slot_.take_fragment_time(),
                       .buffer = slot_.filling & 1,
                       .fired = std::exchange(slot_.fired, 0)},
                      thread_name().data());
    ++slot_.filling;
}

}  // namespace cstrace::capture::qemu
