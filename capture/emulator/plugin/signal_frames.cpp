#include "capture/emulator/plugin/signal_frames.h"

#include <array>
#include <string_view>

namespace cstrace::capture::qemu {
namespace {

using guest::frame_pointer, guest::link_register, guest::program_counter, guest::stack_pointer;
using Registers = std::array<uint64_t, 33>;

// The registers saved in the signal frame at the top of the stack, if `now` is the state on entry to a handler: the
// frame pointer then points just above that frame, at a copy of the saved frame pointer and link register.
std::optional<Registers> saved_registers(const Registers& now) {
    constexpr uint64_t registers_offset = 312, least_size = 4096, most_size = 256 << 10;
    const uint64_t size = now[frame_pointer] - now[stack_pointer];
    Registers saved{};
    std::array<uint64_t, 2> record{};
    if (size < least_size || size > most_size || !guest::read(now[frame_pointer], &record, sizeof record) ||
        !guest::read(now[stack_pointer] + registers_offset, &saved, sizeof saved)) {
        return {};
    }
    const bool matches = record[0] == saved[frame_pointer] && record[1] == saved[link_register];
    return matches && saved[stack_pointer] != 0 ? std::optional(saved) : std::nullopt;
}

}  // namespace

std::optional<Interruption> SignalFrames::on_handler(bool cannot_have_branched) {
    if (!cpu_.has_registers()) return {};
    Registers now{};
    for (const int number : {0, frame_pointer, link_register, stack_pointer}) now[number] = cpu_.read_register(number);
    if (cannot_have_branched) open_.erase(now[stack_pointer]);
    std::optional<Interruption> first;
    // Signals that arrive together are stacked, each interrupting the handler of the one before at its entry.
    while (const std::optional<Registers> saved = saved_registers(now)) {
        const size_t hash = std::hash<std::string_view>()({reinterpret_cast<const char*>(&*saved), sizeof *saved});
        size_t& known = open_[now[stack_pointer]];
        if (known == hash) break;  // a handler has looped or made a tail call
        known = hash;
        first = {static_cast<int>(now[0]), (*saved)[program_counter]};
        now = *saved;
    }
    return first;
}

void SignalFrames::on_sigreturn() {
    if (cpu_.has_registers()) open_.erase(cpu_.read_register(stack_pointer));
}

}  // namespace cstrace::capture::qemu
