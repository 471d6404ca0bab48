#pragma once

#include <string>

namespace cstrace::capture {

// A qemu-aarch64, and our plugin, which it has been seen to load. Both paths are absolute.
struct Qemu {
    std::string program;
    std::string plugin;

    // The value for QEMU's -plugin, given the plugin's own arguments, such as "channel=7".
    std::string plugin_option(const std::string& arguments) const;
};

// Takes `given` (--qemu), or else $CSTRACE_QEMU, or else the first that works of the QEMU beside the plugin and those
// on PATH. Throws, saying how to get one, if none works.
Qemu find_qemu(const std::string& given);

// Whether a program of this file name is a user-mode QEMU for AArch64.
bool is_qemu_name(std::string_view name);
// Whether the program in this file is one, whatever its name. That takes a search of the whole file.
bool is_qemu_program(const std::string& path);

}  // namespace cstrace::capture
