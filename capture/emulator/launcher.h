// Decides which programs run under QEMU, and with what command line.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "capture/emulator/executable.h"
#include "capture/emulator/find_qemu.h"

namespace cstrace::capture {

// The argv and envp of an exec.
struct Invocation {
    std::vector<std::string> arguments;
    std::vector<std::string> environment;
};

class Launcher {
public:
    enum class Treatment : uint8_t {
        native,       // runs as it is, untraced
        emulated,     // an AArch64 program, to be put behind QEMU
        substituted,  // a QEMU that a suite runs by itself, to be replaced with ours
    };

    // `sysroot` is --sysroot, and may be empty. Throws if it is no directory.
    Launcher(Qemu qemu, int channel_id, const std::string& sysroot);

    const Qemu& qemu() const { return qemu_; }
    // Folders whose AArch64 programs are the host's tools, and run natively.
    const std::vector<std::string>& native_folders() const { return native_folders_; }
    Treatment treatment_of(const Executable& program) const;

    // Where an AArch64 program's loader and libraries are; empty if it needs none. Throws if they are nowhere.
    std::string sysroot_for(const Executable& program, const std::vector<std::string>& environment = {}) const;
    // The exec that takes the place of `original`. Its first argument is the path to execute.
    Invocation emulate(const Executable& program, Invocation original) const;
    // Throws if the QEMU belongs to another cstrace.
    Invocation substitute(const Executable& qemu, Invocation original) const;
    // Whether `invocation` is already the result of emulate() or substitute(), or is a cstrace trying its QEMU.
    bool needs_no_change(const Invocation& invocation) const;

private:
    bool is_renamed_qemu(const Executable& program) const;

    Qemu qemu_;
    std::string plugin_option_;
    std::string given_sysroot_;
    std::vector<std::string> usual_sysroots_;
    std::vector<std::string> native_folders_;
    mutable std::map<std::tuple<dev_t, ino_t, off_t>, bool> searched_programs_;  // whether each is a QEMU
};

}  // namespace cstrace::capture
