#include "capture/emulator/plugin/trigger_watch.h"

#include "capture/snapshot/open_calls.h"
#include "disasm/branch.h"

namespace cstrace::capture::qemu {
namespace {

thread_local OpenCalls trigger_calls;

}  // namespace

bool TriggerWatch::is_entry(uint64_t start, const CodeMap& code, Slot& slot) {
    TriggerEntries& answer = slot.trigger_entries;
    for (; answer.count > 0; --answer.count) entries_[answer.addresses[answer.count - 1]] = answer.mapping_id;
    const auto entry = entries_.find(start);
    const std::optional<FilePlace> place = entry != entries_.end() ? code.place_of(start) : std::nullopt;
    return place && place->mapping_id == entry->second;
}

bool TriggerWatch::may_follow_call(uint64_t start, const uint32_t* code) const {
    if (channel_.slower_than == 0) return false;
    return start % guest_page_size == 0 || disasm::a64::classify(code[-1], start - 4).flow == disasm::Flow::call;
}

void TriggerWatch::on_entry(uint64_t start, ThreadTracer& tracer) const {
    if (channel_.slower_than == 0) return fire(1, tracer);
    const guest::Cpu& cpu = tracer.cpu();
    if (!cpu.has_registers()) return;
    trigger_calls.enter(
        {start, cpu.read_register(guest::stack_pointer), cpu.read_register(guest::link_register), monotonic_time()});
}

void TriggerWatch::on_return(uint64_t start, ThreadTracer& tracer) const {
    if (trigger_calls.calls().empty()) return;
    const guest::Cpu& cpu = tracer.cpu();
    // The caller may also come here by a branch, after a call that was left by an exception.
    if (cpu.read_register(guest::link_register) != start) return;
    const uint64_t stack_pointer = cpu.read_register(guest::stack_pointer);
    if (stack_pointer < trigger_calls.calls().back().stack_pointer) return;
    const uint64_t time = trigger_calls.leave(stack_pointer, monotonic_time(), start).value_or(0);
    if (time >= channel_.slower_than) fire(time, tracer);
}

void TriggerWatch::fire(uint64_t call_time, ThreadTracer& tracer) const {
    if (channel_.closed) return;
    Slot& slot = tracer.slot_writer().slot();
    slot.fired = call_time;
    slot.cut(monotonic_time());
}

}  // namespace cstrace::capture::qemu
