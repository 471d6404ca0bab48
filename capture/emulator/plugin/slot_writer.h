#pragma once

#include <memory>
#include <span>

#include "capture/emulator/plugin/channel.h"

namespace cstrace::capture::qemu {

// The host's name for this thread: QEMU's own, until the program sets one.
std::array<char, 16> thread_name();

struct ThreadStart {
    int32_t parent_pid = 0;  // 0 for a program's first thread
    int32_t parent_tid = 0;
    uint64_t time = 0;
    const char* program = "";  // its path
};

// One thread's end of the channel. With no free slot or no recorder, the program runs on and its trace is dropped.
class SlotWriter {
public:
    SlotWriter(Channel& channel, const ThreadStart& start);

    Slot& slot() const { return *slot_; }
    bool is_shared() const { return !private_slot_; }

    // Waits only for the message before this one to be taken.
    void post(const Message& message, const char* text = "");
    void wait_until_taken();

    // Sends instructions that belong `offset` bytes into a version.
    void log_code(uint32_t mapping_id, uint32_t offset, std::span<const uint32_t> code);

private:
    bool is_recorded() const { return is_shared() && !channel_.closed; }
    void check_recorder();

    Channel& channel_;
    Slot* slot_ = nullptr;
    std::unique_ptr<Slot> private_slot_;
};

}  // namespace cstrace::capture::qemu
