#include "capture/emulator/plugin/tracer.h"

#include <sys/mman.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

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

bool can_lead_to(const Block& block, uint64_t address) {
    switch (block.exit) {
    case Block::Exit::direct: return address == block.if_taken || address == block.if_not_taken;
    case Block::Exit::indirect: return guest::leads_to(block.last_word, address);
    default: return address == block.end;
    }
}

}  // namespace

const Block Tracer::no_block{.last_progress = Progress::word(Progress::At::nothing, Block::nowhere)};

Tracer::Tracer(Channel& channel, int32_t parent_pid, int32_t parent_tid, uint64_t start_time)
    : channel_(channel),
      outbox_(channel, parent_pid, parent_tid, start_time),
      slot_(outbox_.slot()),
      progress_(&slot_.progress) {
    set_progress(no_block.last_progress);
}

void Tracer::map_progress_at(void* page) {
    const auto size = static_cast<size_t>(::getpagesize());
    void* mapped = outbox_.is_shared()
                       ? ::mremap(&slot_, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, page)
                       : ::mmap(page, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    if (mapped != page) {
        std::perror("cstrace: cannot map the emulator's shared memory");
        std::_Exit(125);
    }
    progress_ = static_cast<std::atomic<uint64_t>*>(page);
}

void Tracer::on_fault() {
    if (*progress_ != Progress::encoding) *progress_ |= Progress::faulted;
}

void Tracer::hand_over() {
    if (!has_begun()) return;
    set_progress(Progress::encoding);
    trace_exception(etm::Exception::call, block_->end);
    end_fragment();
    block_ = &no_block;
    set_progress(no_block.last_progress);
}

void Tracer::leave_unusually(uint64_t progress, const Block& next) {
    progress &= ~Progress::faulted;
    const Block& last = *block_;
    const bool finished = progress == last.last_progress;
    const uint64_t stop = Progress::address(progress);
    const std::optional<guest::Interruption> signal =
        next.is_handler ? frames_.on_handler(!finished || !can_lead_to(last, next.start)) : std::nullopt;
    const bool may_be_signal = next.is_handler && !guest::has_registers() && last.exit == Block::Exit::indirect;

    // QEMU starts some atomic accesses again, with other threads held.
    if (!signal && Progress::at(progress) == Progress::At::access && next.start == stop) return;

    if (!has_begun()) {
        slot_.take_fragment_time();  // there is nothing yet for an earlier change of code to cut off
        synchronise();
    } else if (finished && last.exit == Block::Exit::system_call) {
        trace_exception(etm::Exception::call, last.end);
    } else if (signal) {
        trace_signal(progress, *signal);
    } else if (!finished) {
        trace_exception(etm::Exception::data_fault, stop);
    } else if (!may_be_signal && leave_normally(last, next.start)) {
        return;
    } else if (last.exit == Block::Exit::undecided && trace_branch(last, next.start)) {
        if (is_due()) pause(next.start, Position::at_block);
        return;
    } else {
        ++channel_.lost_branches;
        trace_exception(etm::Exception::irq, stop);
    }
    resume(next.start);
}

// False if `last` cannot have gone there.
bool Tracer::trace_branch(const Block& last, uint64_t to) {
    switch (last.exit) {
    case Block::Exit::direct:
        if (to != last.if_taken && to != last.if_not_taken) return false;
        slot_.encoder.atom(to == last.if_taken);
        return true;
    case Block::Exit::undecided:
        if (to != last.end) return false;
        slot_.encoder.atom(guest::is_taken(last.last_word).value_or(false));
        return true;
    case Block::Exit::indirect:
        slot_.encoder.atom(true);
        slot_.encoder.address(to);
        return true;
    default: return to == last.end;
    }
}

// QEMU delivers a fault at its instruction, and any other signal between blocks.
void Tracer::trace_signal(uint64_t progress, const guest::Interruption& interruption) {
    const Block& last = *block_;
    const uint64_t stop = Progress::address(progress);
    const bool is_fault = exception_for(interruption.signal, true) != etm::Exception::irq;
    if (progress != last.last_progress || (is_fault && interruption.address == stop)) {
        trace_exception(exception_for(interruption.signal, true), stop);
    } else if (trace_branch(last, interruption.address)) {
        trace_exception(exception_for(interruption.signal, false), interruption.address);
    } else {
        ++channel_.lost_branches;
        trace_exception(etm::Exception::irq, stop);
    }
}

void Tracer::trace_exception(etm::Exception type, uint64_t address) {
    slot_.encoder.exception(type, address);
    if (channel_.timestamps) slot_.encoder.timestamp(monotonic_time());
}

// After an exception, or at the thread's start.
void Tracer::resume(uint64_t address) {
    if (has_begun() && is_due()) {
        slot_.limit = etm::sync_period;
        if (slot_.cut_time != 0 || is_fragment_full()) end_fragment();
        synchronise();
    }
    slot_.encoder.trace_on();
    give_position(address);
}

// A synchronisation point or the end of the fragment is due. A fragment can end only where a decoder has accounted
// for every instruction and branch target; failing that, an interrupt makes such a place, as it does on hardware.
void Tracer::pause(uint64_t address, Position position) {
    const bool period_over = slot_.encoder.bytes().size() >= etm::sync_period;
    const bool cut = slot_.cut_time != 0;
    if (position == Position::before_block && !cut) return;
    const bool full = is_fragment_full();
    if (full && position != Position::at_block && !cut && !period_over) return;

    if (full || cut) {
        if (position != Position::at_block) slot_.encoder.exception(etm::Exception::irq, address);
        if (channel_.timestamps) slot_.encoder.timestamp(monotonic_time());
        end_fragment();
    }
    synchronise();
    if (full || cut) slot_.encoder.trace_on();
    give_position(address);
}

void Tracer::synchronise() {
    slot_.spill();
    slot_.limit = etm::sync_period;
    if (slot_.cut_time != 0 || is_fragment_full()) slot_.limit = 0;
    slot_.encoder.async();
    slot_.encoder.trace_info();
}

void Tracer::give_position(uint64_t address) {
    slot_.encoder.address_with_context(address, {.context_id = static_cast<uint32_t>(slot_.tid)});
    if (channel_.timestamps) slot_.encoder.timestamp(monotonic_time());
}

void Tracer::end_fragment() {
    slot_.spill();
    outbox_.wait_until_taken();
    outbox_.post({.kind = Note::Kind::fragment, .time = slot_.take_fragment_time(), .buffer = slot_.filling & 1},
                 thread_name().data());
    ++slot_.filling;
}

}  // namespace cstrace::capture::qemu
