// The registers and memory of a host thread that ptrace has stopped. Only this unit knows the host's architecture.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace cstrace::capture {

// The AUDIT_ARCH_* value by which seccomp knows the host's own system calls; 0 on a host that Tracee does not know.
uint32_t host_audit_arch();

// A system call as a thread made it.
struct SystemCall {
    long number = -1;
    std::vector<uint64_t> arguments;
    user_regs_struct registers{};
};

// Each function throws if the thread's memory or registers are out of reach, as when it has just been killed.
class Tracee {
public:
    explicit Tracee(pid_t tid) : tid_(tid) {}

    pid_t tid() const { return tid_; }

    // At the entry to a system call.
    SystemCall system_call() const;
    void replace_call(const SystemCall& original, long number, std::initializer_list<uint64_t> arguments) const;

    // At the exit from a call that replaced `original`. A result of -4095 to -1 is an errno.
    int64_t result() const;
    // Makes it seem that `original` has returned `result`.
    void return_from(const SystemCall& original, int64_t result) const;
    // Makes the thread call `original` again.
    void repeat(const SystemCall& original) const;

    // Nothing if the memory is not mapped.
    std::optional<uint64_t> read_word(uint64_t address) const;
    std::optional<std::string> read_string(uint64_t address) const;
    // An argv or envp. Also nothing if it is larger than any exec takes.
    std::optional<std::vector<std::string>> read_strings(uint64_t address) const;
    void write(uint64_t address, Bytes bytes) const;

private:
    bool read(uint64_t address, void* into, size_t size) const;
    user_regs_struct registers() const;
    void set_registers(user_regs_struct registers) const;

    pid_t tid_;
};

}  // namespace cstrace::capture
