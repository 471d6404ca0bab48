#include "capture/emulator/plugin/guest.h"

#include <dlfcn.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <cstring>
#include <string_view>

#pragma GCC visibility push(default)
extern "C" {
struct GByteArray {
    uint8_t* data;
    unsigned len;
};
[[gnu::weak]] GByteArray* g_byte_array_new();
[[gnu::weak]] void g_byte_array_unref(GByteArray* array);
[[gnu::weak]] int aarch64_cpu_gdb_read_register(void* cpu, GByteArray* into, int number);
[[gnu::weak]] void tb_flush(void* cpu);
}
#pragma GCC visibility pop

namespace cstrace::capture::qemu::guest {
namespace {

std::atomic<uint64_t> host_offset;

// In GDB's numbering, which is also their order in a signal frame.
constexpr int frame_pointer = 29, link_register = 30, stack_pointer = 31, program_counter = 32, status_register = 33;
using Registers = std::array<uint64_t, 33>;

void* this_cpu() {
    static thread_local void** const cpu = static_cast<void**>(::dlsym(RTLD_DEFAULT, "thread_cpu"));
    return cpu != nullptr ? *cpu : nullptr;
}

uint64_t read_register(int number) {
    GByteArray* bytes = g_byte_array_new();
    aarch64_cpu_gdb_read_register(this_cpu(), bytes, number);
    uint64_t value = 0;
    std::memcpy(&value, bytes->data, std::min<size_t>(bytes->len, sizeof value));
    g_byte_array_unref(bytes);
    return value;
}

bool condition_holds(unsigned condition, uint64_t status) {
    const bool n = (status >> 31 & 1) != 0, z = (status >> 30 & 1) != 0;
    const bool c = (status >> 29 & 1) != 0, v = (status >> 28 & 1) != 0;
    const std::array<bool, 8> even{z, c, n, v, c && !z, n == v, n == v && !z, true};
    return condition == 15 || even[condition >> 1] != ((condition & 1) != 0);
}

// The registers saved in the signal frame at the top of the stack, if `now` is the state on entry to a handler: the
// frame pointer then points just above that frame, at a copy of the saved frame pointer and link register.
std::optional<Registers> saved_registers(const Registers& now) {
    constexpr uint64_t registers_offset = 312, least_size = 4096, most_size = 256 << 10;
    const uint64_t size = now[frame_pointer] - now[stack_pointer];
    Registers saved{};
    std::array<uint64_t, 2> record{};
    if (size < least_size || size > most_size || !read(now[frame_pointer], &record, sizeof record) ||
        !read(now[stack_pointer] + registers_offset, &saved, sizeof saved)) {
        return {};
    }
    const bool matches = record[0] == saved[frame_pointer] && record[1] == saved[link_register];
    return matches && saved[stack_pointer] != 0 ? std::optional(saved) : std::nullopt;
}

}  // namespace

void set_base(uint64_t base) { host_offset.store(base, std::memory_order_relaxed); }

bool read(uint64_t address, void* into, size_t size) {
    const iovec to{into, size}, from{reinterpret_cast<void*>(address + host_offset), size};
    return ::process_vm_readv(::gettid(), &to, 1, &from, 1, 0) == static_cast<ssize_t>(size);
}

std::string read_path(uint64_t address) {
    std::string path;
    for (char next = 0; path.size() < PATH_MAX && read(address + path.size(), &next, 1) && next != 0;) path += next;
    return path;
}

bool has_registers() { return aarch64_cpu_gdb_read_register != nullptr && this_cpu() != nullptr; }
bool can_retranslate() { return tb_flush != nullptr && ::dlsym(RTLD_DEFAULT, "thread_cpu") != nullptr; }
void retranslate() { tb_flush(this_cpu()); }

std::optional<bool> is_taken(uint32_t word) {
    if (!has_registers()) return {};
    if ((word & 0xff000000) == 0x54000000) return condition_holds(word & 15, read_register(status_register));
    if ((word & 0x7c000000) != 0x34000000) return {};
    const int number = static_cast<int>(word & 31);
    const uint64_t value = number == 31 ? 0 : read_register(number);
    const bool wide = word >> 31 != 0, tests_bit = (word >> 25 & 1) != 0, if_set = (word >> 24 & 1) != 0;
    const uint64_t bit = uint64_t{1} << ((wide ? 32 : 0) | (word >> 19 & 31));
    const uint64_t mask = tests_bit ? bit : wide ? ~uint64_t{0} : 0xffffffff;
    return ((value & mask) != 0) == if_set;
}

bool leads_to(uint32_t word, uint64_t address) {
    constexpr uint64_t without_signature = (uint64_t{1} << 48) - 1;
    const int number = std::min<int>(word >> 5 & 31, link_register);  // RETAA names no register
    return !has_registers() || (read_register(number) & without_signature) == address;
}

std::optional<Interruption> SignalFrames::on_handler(bool cannot_have_branched) {
    if (!has_registers()) return {};
    Registers now{};
    for (const int number : {0, frame_pointer, link_register, stack_pointer}) now[number] = read_register(number);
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
    if (has_registers()) open_.erase(read_register(stack_pointer));
}

}  // namespace cstrace::capture::qemu::guest
