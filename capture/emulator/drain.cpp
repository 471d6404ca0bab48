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

EmulatorDrain::EmulatorDrain(qemu::Channel& channel, tracefile::PerfWriter& writer, RecordResult& result)
    : channel_(channel), writer_(writer), result_(result), generated_(writer) {
    const char* conditions = std::getenv("CSTRACE_CONDITIONS");
    channel.measures_conditions = conditions == nullptr || std::string_view(conditions) != "0";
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
    case Kind::mapping: on_mapping(thread, message, text_of(slot.text)); break;
    case Kind::version: generated_.add_version(thread.pid, thread.tid, message); break;
    case Kind::fragment: on_fragment(index, message, text_of(slot.text)); break;
    case Kind::conditions_full:
        conditions_.add(thread.pid, thread.program, slot.conditions);
        slot.conditions.size = 0;
        break;
    case Kind::code_log_full: generated_.add_bytes(thread.pid, slot.code); break;
    default: break;
    }
    slot.posted = 0;
    slot.wake_thread();
    if (message.kind == Kind::ended) release(index);
}

void EmulatorDrain::on_program_started(size_t index, uint64_t time) {
    const qemu::Slot& slot = channel_.slot(index);
    if (!std::exchange(started_, true)) {
        writer_.start();
        writer_.write_clock({});  // timestamps are in nanoseconds already
    }
    finish_process(slot.pid, false, time - 1);  // it may have run another program until now
    qemu_name_ = text_of(slot.text);
    const std::string program(file_name(text_of(slot.program)));
    threads_[index] = {slot.pid, slot.tid, qemu_name_, program};
    writer_.write(tracefile::ThreadSeen{slot.pid, slot.tid, program, true}, {.time = time});
}

void EmulatorDrain::on_thread_started(size_t index, const qemu::Message& message) {
    const qemu::Slot& slot = channel_.slot(index);
    threads_[index] = {slot.pid, slot.tid, qemu_name_, std::string(file_name(text_of(slot.program)))};
    writer_.write(tracefile::Fork{slot.pid, slot.tid, message.parent_pid, message.parent_tid}, {.time = message.time});
}

void EmulatorDrain::on_mapping(const Thread& thread, const qemu::Message& message, const std::string& path) {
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
}

void EmulatorDrain::on_fragment(size_t index, const qemu::Message& message, const std::string& name) {
    Thread& thread = threads_[index];
    if (std::exchange(thread.name, name) != name) {
        writer_.write(tracefile::ThreadSeen{thread.pid, thread.tid, name}, {.time = message.time});
    }
    qemu::FragmentBuffer& buffer = channel_.slot(index).buffers[message.buffer & 1];
    write_fragment(thread, packets_in(buffer), message.time);
    buffer.size = 0;
}

// No mapping is replaced within a fragment, so those in force at its end serve for all of it. It is therefore
// recorded as starting and ending at one moment.
void EmulatorDrain::write_fragment(const Thread& thread, Bytes packets, uint64_t time) {
    if (packets.empty()) return;
    frames_.clear();
    formatter_.write(emulated_trace_id, packets, frames_);
    formatter_.flush(frames_);
    // perf pauses at a timestamp, and drops the rest of that frame if no other follows. This one has the null ID.
    constexpr std::array<uint8_t, etm::frame_size> padding{1};
    if (channel_.timestamps) frames_.insert(frames_.end(), padding.begin(), padding.end());
    const tracefile::SampleId sample_id{thread.pid, thread.tid, time};
    writer_.write_itrace_start(sample_id);
    writer_.write_aux(result_.bytes, frames_.size(), 0, sample_id);
    writer_.write_trace({.cpu = 0, .offset = result_.bytes}, frames_);
    result_.bytes += frames_.size();
    ++result_.fragments;
}

void EmulatorDrain::write_open_fragment(size_t index, uint64_t latest_time) {
    qemu::Slot& slot = channel_.slot(index);
    write_fragment(threads_.at(index), packets_in(slot.buffers[slot.filling & 1]),
                   std::min(slot.take_fragment_time(), latest_time));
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
        write_open_fragment(index, latest_time);
        release(index);
    }
    generated_.finish_process(pid);
}

void EmulatorDrain::process_ended(int32_t pid, int signal) {
    take_messages();
    finish_process(pid, signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGTRAP);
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
        write_open_fragment(index, UINT64_MAX);
        read_tables(index);
    }
    channel_.closed = true;
    generated_.finish();
    add_gap("a process that outlived the program", "recording ends with the program; make it wait for its children",
            survivors);
    add_gap("threads beyond the emulator's limit",
            fmt::format("it traces at most {} at a time", with_commas(qemu::Channel::slot_count)),
            channel_.untraced_threads);
    add_gap("a branch just before a signal", "this build of QEMU does not tell where a signal interrupted the program",
            channel_.lost_branches);
}

tracefile::RecordingEnd EmulatorDrain::recording_end() {
    tracefile::RecordingEnd end;
    for (const auto& [gap, count] : result_.gaps) end.losses.insert(end.losses.end(), count, gap);
    if (vdso_) end.embedded_code[qemu::vdso_name] = {reinterpret_cast<const uint8_t*>(vdso_->data()), sizeof *vdso_};
    if (!channel_.lacks_conditions) end.conditions = conditions_.take();
    return end;
}

void EmulatorDrain::read_tables(size_t index) {
    const qemu::Slot& slot = channel_.slot(index);
    const Thread& thread = threads_.at(index);
    conditions_.add(thread.pid, thread.program, slot.conditions);
    generated_.add_bytes(thread.pid, slot.code);
}

void EmulatorDrain::release(size_t index) {
    read_tables(index);
    threads_.erase(index);
    for (qemu::FragmentBuffer& buffer : channel_.slot(index).buffers) buffer.size = 0;
    channel_.taken[index] = false;
}

void EmulatorDrain::add_gap(std::string what, std::string why, uint64_t count) {
    if (count > 0) result_.gaps[{tracefile::GapCause::not_recorded, std::move(what), std::move(why)}] += count;
}

}  // namespace cstrace::capture
