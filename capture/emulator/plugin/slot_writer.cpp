#include "capture/emulator/plugin/slot_writer.h"

#include <sys/prctl.h>

#include <cerrno>
#include <csignal>

namespace cstrace::capture::qemu {

std::array<char, 16> thread_name() {
    std::array<char, 16> name{};
    ::prctl(PR_GET_NAME, name.data());
    return name;
}

SlotWriter::SlotWriter(Channel& channel, const ThreadStart& start) : channel_(channel) {
    for (size_t i = 0; i < Channel::slot_count && slot_ == nullptr && !channel.closed; ++i) {
        if (!channel.taken[i].exchange(true)) slot_ = &channel.slot(i);
    }
    if (slot_ == nullptr) {
        ++channel.untraced_threads;
        private_slot_ = std::make_unique<Slot>();
        slot_ = private_slot_.get();
    }
    slot_->checkpoint = Checkpoint::encoding;
    slot_->limit = etm::sync_period;
    slot_->encoder = Slot::Encoder();
    slot_->cut_time = slot_->fired = slot_->trigger_entries.count = 0;
    slot_->last_time = start.time;
    slot_->in_exec = false;
    slot_->program.assign(start.program);
    slot_->conditions.size = slot_->code.size = 0;
    slot_->pid = ::getpid();
    slot_->tid = ::gettid();
    post({.kind = Message::Kind::started,
          .time = start.time,
          .parent_pid = start.parent_pid,
          .parent_tid = start.parent_tid},
         thread_name().data());
}

void SlotWriter::post(const Message& message, const char* text) {
    wait_until_taken();
    if (!is_recorded()) {
        for (FragmentBuffer& buffer : slot_->buffers) buffer.size = 0;
        return;
    }
    slot_->message = message;
    slot_->text.assign(text);
    slot_->posted = 1;
    // A descriptor to signal through would be the program's to see and close. The recorder also looks unasked.
    ::kill(channel_.recorder_pid, SIGCHLD);
}

void SlotWriter::wait_until_taken() {
    constexpr timespec check_period{0, 100'000'000};
    while (slot_->posted != 0 && is_recorded()) {
        if (::syscall(SYS_futex, &slot_->posted, FUTEX_WAIT, 1, &check_period, nullptr, 0) != 0) check_recorder();
    }
}

void SlotWriter::log_code(uint32_t mapping_id, uint32_t offset, std::span<const uint32_t> code) {
    CodeLog& log = slot_->code;
    if (log.size + CodeLog::header_size + code.size() > log.words.size()) {
        post({.kind = Message::Kind::code_log_full});
        wait_until_taken();
        log.size = 0;
    }
    const std::array<uint32_t, CodeLog::header_size> header{mapping_id, offset, static_cast<uint32_t>(code.size())};
    std::ranges::copy(code, std::ranges::copy(header, log.words.begin() + log.size).out);
    log.size += header.size() + code.size();
}

void SlotWriter::check_recorder() {
    const int result = ::pthread_mutex_trylock(&channel_.recording);
    if (result == EBUSY) return;
    channel_.closed = true;
    if (result == 0 || result == EOWNERDEAD) ::pthread_mutex_unlock(&channel_.recording);
}

}  // namespace cstrace::capture::qemu
