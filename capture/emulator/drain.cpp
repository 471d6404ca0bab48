#include "capture/emulator/drain.h"

#include <algorithm>
#include <csignal>
#include <set>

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

bool has_died(int32_t pid) {
    if (::kill(pid, 0) != 0 && errno == ESRCH) return true;
    const std::string status = read_file(fmt::format("/proc/{}/status", pid)).value_or("");
    return status.find("\nState:\tZ") != std::string::npos && status.find("\nThreads:\t1\n") != std::string::npos;
}

}  // namespace

EmulatorDrain::EmulatorDrain(qemu::Channel& channel, tracefile::PerfWriter& writer, const EmulatorCommand& command,
                             RecordResult& result)
    : channel_(channel), writer_(writer), command_(command), result_(result) {}

void EmulatorDrain::take_messages() {
    for (size_t index = 0; index < qemu::Channel::slot_count; ++index) {
        if (channel_.taken[index]) take_message(index);
    }
    if (started_) writer_.finish_round();
}

void EmulatorDrain::take_message(size_t index) {
    using Kind = qemu::Message::Kind;
    qemu::Slot& slot = channel_.slot(index);
    if (slot.posted == 0) return;
    const qemu::Message message = slot.message;
    const std::string text = text_of(slot.text);
    if (message.kind == Kind::started) on_started(index, message);
    Thread& thread = threads_[index];
    if (message.kind == Kind::mapping) on_mapping(thread, message, text);
    if (message.kind == Kind::fragment) {
        if (std::exchange(thread.name, text) != text) {
            writer_.write(tracefile::ThreadSeen{thread.pid, thread.tid, text}, {.time = message.time});
        }
        qemu::FragmentBuffer& buffer = slot.buffers[message.buffer & 1];
        write_fragment(thread, packets_in(buffer), message.time);
        buffer.size = 0;
    }
    slot.posted = 0;
    slot.wake_thread();
    if (message.kind == Kind::ended) release(index);
}

void EmulatorDrain::on_started(size_t index, const qemu::Message& message) {
    const qemu::Slot& slot = channel_.slot(index);
    if (message.parent_pid == 0) qemu_name_ = text_of(slot.text);
    const Thread& thread = threads_[index] = {slot.pid, slot.tid, qemu_name_};
    const tracefile::SampleId sample_id{thread.pid, thread.tid, message.time};
    if (message.parent_pid != 0) {
        return writer_.write(tracefile::Fork{thread.pid, thread.tid, message.parent_pid, message.parent_tid},
                             sample_id);
    }
    started_ = true;
    writer_.start();
    writer_.write_clock({});  // timestamps are in nanoseconds already
    writer_.write(tracefile::ThreadSeen{thread.pid, thread.tid, std::string(file_name(command_.program)), true},
                  sample_id);
}

void EmulatorDrain::on_mapping(const Thread& thread, const qemu::Message& message, const std::string& path) {
    const uint64_t offset = path == qemu::trampoline_name ? trampoline_file_offset : message.file_offset;
    writer_.write(tracefile::Mapping{.pid = thread.pid,
                                     .tid = thread.tid,
                                     .start = message.start,
                                     .size = message.size,
                                     .file_offset = offset,
                                     .path = path,
                                     .build_id = path.starts_with('/') ? disasm::build_id_of_file(path) : ""},
                  {.time = message.time});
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

void EmulatorDrain::write_open_fragment(size_t index) {
    qemu::Slot& slot = channel_.slot(index);
    write_fragment(threads_.at(index), packets_in(slot.buffers[slot.filling & 1]), slot.take_fragment_time());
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

void EmulatorDrain::finish_process(int32_t pid, bool known_to_have_crashed) {
    take_messages();
    std::vector<size_t> slots;
    for (const auto& [index, thread] : threads_) {
        if (thread.pid == pid) slots.push_back(index);
    }
    for (const size_t index : slots) {
        qemu::Slot& slot = channel_.slot(index);
        if (slot.in_exec) {
            add_gap(fmt::format("exec of {}", text_of(slot.exec_path)),
                    "the emulator does not follow exec; record that program by itself");
        } else if (!finish_packets(slot, known_to_have_crashed && slots.size() == 1)) {
            add_gap("the last instructions of a thread that was killed",
                    "it was running when its process ended, and QEMU does not tell how far it got");
        }
        write_open_fragment(index);
        release(index);
    }
}

void EmulatorDrain::reap(int32_t except) {
    std::set<int32_t> processes;
    for (const auto& [index, thread] : threads_) processes.insert(thread.pid);
    for (const int32_t pid : processes) {
        if (pid != except && has_died(pid)) finish_process(pid, false);
    }
}

void EmulatorDrain::finish(int32_t program, int signal) {
    finish_process(program, signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGTRAP);
    reap(program);

    uint64_t survivors = channel_.children_without_slot;
    for (const auto& [index, thread] : threads_) {
        write_open_fragment(index);
        ++survivors;
    }
    channel_.closed = true;
    add_gap("a process that outlived the program", "recording ends with the program; make it wait for its children",
            survivors);
    add_gap("threads beyond the emulator's limit",
            fmt::format("it traces at most {} at a time", with_commas(qemu::Channel::slot_count)),
            channel_.untraced_threads);
    add_gap("a branch just before a signal", "this build of QEMU does not tell where a signal interrupted the program",
            channel_.lost_branches);
}

void EmulatorDrain::release(size_t index) {
    threads_.erase(index);
    for (qemu::FragmentBuffer& buffer : channel_.slot(index).buffers) buffer.size = 0;
    channel_.taken[index] = false;
}

void EmulatorDrain::add_gap(std::string what, std::string why, uint64_t count) {
    if (count > 0) result_.gaps[{tracefile::GapCause::not_recorded, std::move(what), std::move(why)}] += count;
}

}  // namespace cstrace::capture
