#include "capture/emulator/exec/tracee.h"

#include <elf.h>
#include <linux/audit.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include <array>

#include "base/error.h"

namespace cstrace::capture {
namespace {

using RegisterValue = unsigned long long;

// Where the host's ABI keeps the parts of a system call.
struct CallRegisters {
    RegisterValue* number;       // as the kernel reads it once the call has begun
    RegisterValue* next_number;  // as the system call instruction reads it
    RegisterValue* result;
    RegisterValue* program_counter;
    std::array<RegisterValue*, 6> arguments;
};

#if defined(__x86_64__)
constexpr uint32_t own_audit_arch = AUDIT_ARCH_X86_64;
constexpr uint64_t call_instruction_size = 2;

CallRegisters call_registers(user_regs_struct& r) {
    return {&r.orig_rax, &r.rax, &r.rax, &r.rip, {&r.rdi, &r.rsi, &r.rdx, &r.r10, &r.r8, &r.r9}};
}
#elif defined(__aarch64__)
constexpr uint32_t own_audit_arch = AUDIT_ARCH_AARCH64;
constexpr uint64_t call_instruction_size = 4;

CallRegisters call_registers(user_regs_struct& r) {
    RegisterValue* x = r.regs;
    return {x + 8, x + 8, x, &r.pc, {x, x + 1, x + 2, x + 3, x + 4, x + 5}};
}
#else
constexpr uint32_t own_audit_arch = 0;
constexpr uint64_t call_instruction_size = 0;

CallRegisters call_registers(user_regs_struct& /*registers*/) { fail("this host's registers are unknown"); }
#endif

// Linux takes at most three quarters of 8 MiB for argv and envp together, and 32 pages of up to 64 KiB for a string.
constexpr size_t most_argument_bytes = 6 << 20, longest_argument = 2 << 20;

}  // namespace

uint32_t host_audit_arch() { return own_audit_arch; }

user_regs_struct Tracee::registers() const {
    user_regs_struct registers{};
    iovec place{&registers, sizeof registers};
    if (::ptrace(PTRACE_GETREGSET, tid_, long{NT_PRSTATUS}, &place) != 0) fail_errno("cannot read its registers");
    return registers;
}

void Tracee::set_registers(user_regs_struct registers) const {
    iovec place{&registers, sizeof registers};
    if (::ptrace(PTRACE_SETREGSET, tid_, long{NT_PRSTATUS}, &place) != 0) fail_errno("cannot set its registers");
}

SystemCall Tracee::system_call() const {
    SystemCall call{.registers = registers()};
    const CallRegisters parts = call_registers(call.registers);
    call.number = static_cast<long>(*parts.number);
    for (const RegisterValue* argument : parts.arguments) call.arguments.push_back(*argument);
    return call;
}

void Tracee::replace_call(const SystemCall& original, long number, std::initializer_list<uint64_t> arguments) const {
    user_regs_struct changed = original.registers;
    const CallRegisters parts = call_registers(changed);
    *parts.number = number;
    for (size_t i = 0; const uint64_t argument : arguments) *parts.arguments.at(i++) = argument;
    set_registers(changed);
#ifdef __aarch64__
    int kernel_copy = static_cast<int>(number);  // the kernel has read x8 already
    iovec place{&kernel_copy, sizeof kernel_copy};
    if (::ptrace(PTRACE_SETREGSET, tid_, long{NT_ARM_SYSTEM_CALL}, &place) != 0) fail_errno("cannot set its registers");
#endif
}

int64_t Tracee::result() const {
    user_regs_struct now = registers();
    return static_cast<int64_t>(*call_registers(now).result);
}

void Tracee::return_from(const SystemCall& original, int64_t result) const {
    user_regs_struct restored = original.registers;
    *call_registers(restored).result = result;
    set_registers(restored);
}

void Tracee::repeat(const SystemCall& original) const {
    user_regs_struct restored = original.registers;
    const CallRegisters parts = call_registers(restored);
    *parts.next_number = original.number;
    *parts.program_counter -= call_instruction_size;
    set_registers(restored);
}

bool Tracee::read(uint64_t address, void* into, size_t size) const {
    const iovec to{into, size}, from{reinterpret_cast<void*>(address), size};
    const ssize_t copied = ::process_vm_readv(tid_, &to, 1, &from, 1, 0);
    if (copied < 0 && errno != EFAULT) fail_errno("cannot read its memory");
    return copied == static_cast<ssize_t>(size);
}

std::optional<uint64_t> Tracee::read_word(uint64_t address) const {
    uint64_t word = 0;
    return read(address, &word, sizeof word) ? std::optional(word) : std::nullopt;
}

std::optional<std::string> Tracee::read_string(uint64_t address) const {
    std::array<char, 512> chunk;  // read at multiples of its size, so never past the string's last page
    std::string text;
    while (text.size() < longest_argument) {
        const size_t size = chunk.size() - (address + text.size()) % chunk.size();
        if (!read(address + text.size(), chunk.data(), size)) break;
        const size_t length = ::strnlen(chunk.data(), size);
        text.append(chunk.data(), length);
        if (length < size) return text;
    }
    return std::nullopt;
}

std::optional<std::vector<std::string>> Tracee::read_strings(uint64_t address) const {
    std::vector<std::string> strings;
    if (address == 0) return strings;
    for (size_t total = 0; total <= most_argument_bytes; address += sizeof address) {
        const std::optional<uint64_t> pointer = read_word(address);
        if (pointer == uint64_t{0}) return strings;
        std::optional<std::string> text = pointer ? read_string(*pointer) : std::nullopt;
        if (!text) break;
        total += text->size() + 1 + sizeof address;
        strings.push_back(std::move(*text));
    }
    return std::nullopt;
}

void Tracee::write(uint64_t address, Bytes bytes) const {
    const iovec from{const_cast<uint8_t*>(bytes.data()), bytes.size()};
    const iovec to{reinterpret_cast<void*>(address), bytes.size()};
    if (::process_vm_writev(tid_, &from, 1, &to, 1, 0) != static_cast<ssize_t>(bytes.size())) {
        fail_errno("cannot write to its memory");
    }
}

}  // namespace cstrace::capture
