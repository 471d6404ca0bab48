#include "capture/emulator/drain.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "capture/emulator/file.h"
#include "capture/snapshot/snapshot_log.h"
#include "disasm/file_facts.h"

namespace cstrace::capture {
namespace {

// The emulated program can write to the channel by mistake, so nothing in it is trusted to be in bounds.
std::string text_of(const qemu::FixedString& text) {
    return {text.characters.data(), ::strnlen(text.characters.data(), text.characters.size())};
}

Bytes packets_in(const qemu::FragmentBuffer& buffer) {
    return Bytes(buffer.bytes).first(std::min(buffer.size.load(), buffer.bytes.size()));
}

bool starts_program(const qemu::Slot& slot) {
    return slot.message.kind == qemu::Message::Kind::started && slot.message.parent_pid == 0;
}

bool has_died(int32_t pid) {
    if (::kill(pid, 0) != 0 && errno == ESRCH) return true;
    const std::string status = read_file(fmt::format("/proc/{}/status", pid)).value_or("");
    return status.find("\nState:\tZ") != std::string::npos && status.find("\nThreads:\t1\n") != std::string::npos;
}

}  // namespace

EmulatorDrain::EmulatorDrain(const RecordRequest& request, qemu::Channel& channel, tracefile::PerfWriter& writer)
    : channel_(channel), writer_(writer), generated_(writer), fragments_(std::get<Emulation>(request.mode), writer) {
    // Conditions are counted for the whole run, and so would not fit a part of its trace.
    const bool keeps_all = request.snapshot() == nullptr && request.strobe() == nullptr;
    const char* conditions = std::getenv("CSTRACE_CONDITIONS");
    channel.measures_conditions = keeps_all && (conditions == nullptr || std::string_view(conditions) != "0");
    channel.is_in_parts = request.is_in_parts();
    if (request.snapshot() == nullptr) return;
    if (const std::optional<Trigger>& trigger = request.snapshot()->trigger) {
        trigger_.emplace(*trigger);
        channel.has_trigger = true;
        channel.slower_than = trigger->slower_than.value_or(Duration()).count();
    }
}

void EmulatorDrain::take_messages() {
    take_thread_messages();
    for (size_t index = 0; index < qemu::Channel::slot_count; ++index) {
        if (!channel_.taken[index] || channel_.slot(index).posted == 0 || !starts_program(channel_.slot(index)))
            continue;
        take_thread_messages();  // after an exec, those of the old program come first
        take_message(index);
    }
    if (started_) writer_.finish_round();
}

// All but those that start a program.
void EmulatorDrain::take_thread_messages() {
    for (size_t index = 0; index < qemu::Channel::slot_count; ++index) {
        const qemu::Slot& slot = channel_.slot(index);
        if (channel_.taken[index] && slot.posted != 0 && !starts_program(slot)) take_message(index);
    }
}

void EmulatorDrain::take_message(size_t index) {
    using Kind = qemu::Message::Kind;
    qemu::Slot& slot = channel_.slot(index);
    const qemu::Message message = slot.message;
    if (starts_program(slot)) {
        on_program_started(index, message.time);
    } else if (message.kind == Kind::started) {
        on_thread_started(index, message);
    }
    const Thread& thread = threads_[index];
    switch (message.kind) {
    case Kind::mapping: on_mapping(index, message, text_of(slot.text)); break;
    case Kind::version: generated_.add_version(thread.pid, thread.tid, message); break;
    case Kind::fragment: on_fragment(index, message, text_of(slot.text)); break;
    case Kind::conditions_full: take_conditions(index); break;
    case Kind::code_log_full:
        generated_.add_bytes(thread.pid, slot.code);
        slot.code.size = 0;
        break;
    default: break;
    }
    if (message.kind == Kind::fragment && message.fired != 0 && trigger_ && on_occasion_)
        on_occasion_(trigger_occasion(trigger_->trigger(), thread.tid, Duration(message.fired)), false);
    slot.posted = 0;
    slot.wake_thread();
    if (message.kind == Kind::ended) release(index);
}

void EmulatorDrain::on_program_started(size_t index, uint64_t time) {
    const qemu::Slot& slot = channel_.slot(index);
    if (!std::exchange(started_, true)) {
        writer_.write_clock({});  // timestamps are in nanoseconds already
        writer_.start();
    }
    finish_process(slot.pid, false, time - 1);  // it may have run another program until now
    qemu_name_ = text_of(slot.text);
    const std::string program(file_name(text_of(slot.program)));
    threads_[index] = {slot.pid, slot.tid, qemu_name_, program, time};
    writer_.write(tracefile::ThreadSeen{slot.pid, slot.tid, program, true}, {.time = time});
}

void EmulatorDrain::on_thread_started(size_t index, const qemu::Message& message) {
    const qemu::Slot& slot = channel_.slot(index);
    threads_[index] = {slot.pid, slot.tid, qemu_name_, std::string(file_name(text_of(slot.program))), message.time};
    writer_.write(tracefile::Fork{slot.pid, slot.tid, message.parent_pid, message.parent_tid}, {.time = message.time});
}

void EmulatorDrain::on_mapping(size_t index, const qemu::Message& message, const std::string& path) {
    const Thread& thread = threads_[index];
    const bool is_file = path.starts_with('/');
    const CodeId id = is_file ? disasm::code_id_of_file(path) : CodeId();
    const tracefile::Mapping mapping{
        .pid = thread.pid,
        .tid = thread.tid,
        .start = message.start,
        .size = message.size,
        .file_offset = path == qemu::trampoline_name ? trampoline_file_offset : message.file_offset,
        .path = path,
        .build_id = id.build_id,
        .code_hash = id.code_hash};
    writer_.write(mapping, {.time = message.time});
    conditions_.add_mapping(message.mapping_id, mapping);
    if (path == qemu::vdso_name && !vdso_) vdso_ = channel_.vdso;
    if (id.known() && on_file_mapped_) on_file_mapped_(path);
    if (!trigger_) return;
    const TriggerSites sites = trigger_->in_mapping("", path, message.start, message.size, message.file_offset);
    if (sites.entries.empty()) return;
    qemu::TriggerEntries& answer = channel_.slot(index).trigger_entries;
    answer.mapping_id = message.mapping_id;
    answer.count = std::min(sites.entries.size(), answer.addresses.size());
    std::copy_n(sites.entries.begin(), answer.count, answer.addresses.begin());
}

void EmulatorDrain::on_fragment(size_t index, const qemu::Message& message, const std::string& name) {
    Thread& thread = threads_[index];
    if (std::exchange(thread.name, name) != name) {
        writer_.write(tracefile::ThreadSeen{thread.pid, thread.tid, name}, {.time = message.time});
    }
    const size_t buffer = message.buffer & 1;
    write_fragment(index, buffer, message.time);
    channel_.slot(index).buffers[buffer].size = thread.saved[buffer] = 0;
}

// A part of the recording gets the conditions of just the fragments that it holds.
void EmulatorDrain::take_conditions(size_t index) {
    qemu::ConditionTable& table = channel_.slot(index).conditions;
    Thread& thread = threads_.at(index);
    const auto entries = std::span(table.entries).first(std::min<size_t>(table.size, table.entries.size()));
    if (channel_.is_in_parts) {
        thread.conditions.insert(thread.conditions.end(), entries.begin(), entries.end());
    } else {
        conditions_.add(thread.pid, thread.program, entries);
    }
    table.size = 0;
}

void EmulatorDrain::write_fragment(size_t index, size_t buffer, uint64_t time, bool is_latest) {
    Thread& thread = threads_.at(index);
    const Bytes packets = packets_in(channel_.slot(index).buffers[buffer]);
    const size_t saved = std::min(std::exchange(thread.saved[buffer], packets.size()), packets.size());
    const uint64_t begin = std::exchange(thread.last_time, time);
    if (is_latest) {
        fragments_.add_latest({thread.pid, thread.tid, time}, begin, packets.subspan(saved));
    } else {
        fragments_.add({thread.pid, thread.tid, time}, begin, packets.subspan(saved));
    }
    conditions_.add(thread.pid, thread.program, std::exchange(thread.conditions, {}));
}

void EmulatorDrain::write_open_fragment(size_t index, uint64_t latest_time, bool is_latest) {
    qemu::Slot& slot = channel_.slot(index);
    write_fragment(index, slot.filling & 1, std::min(slot.take_fragment_time(), latest_time), is_latest);
}

// An open fragment only grows, from one sync to the next, so it can be read while its thread runs.
uint64_t EmulatorDrain::save_snapshot() {
    for (const auto& [index, thread] : threads_) {
        const qemu::Slot& slot = channel_.slot(index);
        const size_t buffer = slot.filling & 1;
        const uint64_t now = qemu::monotonic_time(), cut = slot.cut_time;
        if (slot.posted == 0) write_fragment(index, buffer, std::max(thread.last_time, cut != 0 ? cut : now), true);
    }
    return fragments_.save();
}

uint64_t EmulatorDrain::oldest_trace() const {
    uint64_t oldest = UINT64_MAX;
    for (const auto& [index, thread] : threads_) {
        const qemu::Slot& slot = channel_.slot(index);
        if (const uint64_t cut = slot.cut_time; cut != 0) oldest = std::min(oldest, cut);
        if (slot.posted != 0) oldest = std::min(oldest, thread.last_time);
    }
    return oldest;
}

std::string EmulatorDrain::why_unarmed() const {
    if (channel_.slower_than != 0 && channel_.lacks_registers)
        return "--slower-than needs a QEMU that shows its registers: Debian 12's, or 9.0 or later";
    return trigger_ && !trigger_->has_found() ? trigger_->why_not_found() : "";
}

// Ends the packets of a dead thread where it stopped. False if it may have run a little further.
bool EmulatorDrain::finish_packets(qemu::Slot& slot, bool crashed) {
    using Kind = qemu::Checkpoint::Kind;
    const uint64_t checkpoint = slot.checkpoint;
    const uint64_t address = qemu::Checkpoint::address(checkpoint);
    const Kind kind = qemu::Checkpoint::kind(checkpoint);
    const bool in_bounds =
        slot.encoder.bytes().size() <= etm::sync_period + 256 &&
        slot.buffers[slot.filling & 1].size <= qemu::FragmentBuffer::wanted_size + 5 * etm::sync_period / 2;
    if (checkpoint == qemu::Checkpoint::encoding || !in_bounds) return false;
    if (kind == Kind::nothing) return true;

    crashed = crashed || (checkpoint & qemu::Checkpoint::faulted) != 0 || kind == Kind::trap;
    if (kind == Kind::system_call) {
        slot.encoder.exception(etm::Exception::call, address + 4);
    } else if (!crashed || kind == Kind::conditional) {
        slot.encoder.exception(etm::Exception::irq, address);
    } else if (kind == Kind::jump) {
        slot.encoder.atom(true);  // to where there is no code
    } else {
        slot.encoder.exception(kind == Kind::access ? etm::Exception::data_fault : etm::Exception::trap, address);
    }
    if (channel_.timestamps) slot.encoder.timestamp(qemu::monotonic_time());
    slot.flush_encoder();
    return kind == Kind::system_call || (crashed && kind != Kind::conditional);
}

// The caller has taken the messages of its threads.
void EmulatorDrain::finish_process(int32_t pid, bool known_to_have_crashed, uint64_t latest_time) {
    std::vector<size_t> slots;
    for (const auto& [index, thread] : threads_) {
        if (thread.pid == pid) slots.push_back(index);
    }
    for (const size_t index : slots) {
        qemu::Slot& slot = channel_.slot(index);
        if (slot.in_exec) {
            if (!why_exec_is_lost_.empty()) add_gap("exec of " + text_of(slot.exec_path), why_exec_is_lost_);
        } else if (!finish_packets(slot, known_to_have_crashed && slots.size() == 1)) {
            add_gap("the last instructions of a thread that was killed",
                    "it was running when its process ended, and QEMU does not tell how far it got");
        }
        write_open_fragment(index, latest_time, slots.size() > 1);
        release(index);
    }
    generated_.finish_process(pid);
}

void EmulatorDrain::process_ended(int32_t pid, int signal) {
    take_messages();
    const auto thread = std::ranges::find(threads_, pid, [](const auto& each) { return each.second.pid; });
    const bool has_crashed = thread != threads_.end() && !channel_.slot(thread->first).in_exec && is_crash(signal);
    const std::string program = has_crashed ? thread->second.program : "";
    finish_process(pid, signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGTRAP);
    if (has_crashed && on_occasion_) on_occasion_(crash_occasion(pid, program, signal), true);
}

void EmulatorDrain::reap(int32_t except) {
    std::set<int32_t> processes;
    for (const auto& [index, thread] : threads_) processes.insert(thread.pid);
    for (const int32_t pid : processes) {
        if (pid != except && has_died(pid)) process_ended(pid, 0);
    }
}

void EmulatorDrain::finish() {
    take_messages();
    reap(0);
    // A process that has become a host program is no survivor, however long that runs.
    std::set<int32_t> replaced;
    for (const auto& [index, thread] : threads_) {
        if (channel_.slot(index).in_exec) replaced.insert(thread.pid);
    }
    for (const int32_t pid : replaced) process_ended(pid, 0);

    const uint64_t survivors = channel_.children_without_slot + threads_.size();
    for (const auto& [index, thread] : threads_) {
        read_tables(index);
        write_open_fragment(index, UINT64_MAX);
    }
    channel_.closed = true;
    add_gap("a process that outlived the program", "recording ends with the program; make it wait for its children",
            survivors);
    add_plugin_gaps();
}

void EmulatorDrain::add_plugin_gaps() {
    add_gap("threads beyond the emulator's limit",
            fmt::format("it traces at most {} at a time", with_commas(qemu::Channel::slot_count)),
            channel_.untraced_threads.exchange(0));
    add_gap("a branch just before a signal", "this build of QEMU does not tell where a signal interrupted the program",
            channel_.lost_branches.exchange(0));
}

tracefile::RecordingEnd EmulatorDrain::end_file() {
    for (const auto& [index, thread] : threads_) generated_.add_bytes(thread.pid, channel_.slot(index).code);
    generated_.write_all();
    add_plugin_gaps();
    if (fragments_.has_forgotten())
        ++gaps_[{tracefile::GapCause::wrapped, "snapshot", "A snapshot keeps only the newest trace."}];
    tracefile::RecordingEnd end;
    for (const auto& [gap, count] : std::exchange(gaps_, {})) end.losses.insert(end.losses.end(), count, gap);
    if (vdso_) end.embedded_code[qemu::vdso_name] = {reinterpret_cast<const uint8_t*>(vdso_->data()), sizeof *vdso_};
    if (!channel_.lacks_conditions) end.conditions = conditions_.take();
    return end;
}

void EmulatorDrain::read_tables(size_t index) {
    Thread& thread = threads_.at(index);
    take_conditions(index);
    conditions_.add(thread.pid, thread.program, std::exchange(thread.conditions, {}));
    generated_.add_bytes(thread.pid, channel_.slot(index).code);
}

void EmulatorDrain::release(size_t index) {
    read_tables(index);
    writer_.forget_thread({threads_.at(index).pid, threads_.at(index).tid, threads_.at(index).last_time});
    threads_.erase(index);
    for (qemu::FragmentBuffer& buffer : channel_.slot(index).buffers) buffer.size = 0;
    channel_.taken[index] = false;
}

void EmulatorDrain::add_gap(std::string what, std::string why, uint64_t count) {
    if (count > 0) gaps_[{tracefile::GapCause::not_recorded, std::move(what), std::move(why)}] += count;
}

}  // namespace cstrace::capture
