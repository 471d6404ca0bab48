#pragma once

#include <string>
#include <vector>

namespace cstrace::capture {

// All that is needed to run one program under QEMU.
struct EmulatorCommand {
    // Throws, naming the fix, if `command` is no AArch64 program or if any part is missing. `given_sysroot` may be
    // empty.
    EmulatorCommand(std::vector<std::string> command, const std::string& given_sysroot);

    std::vector<std::string> words(int channel_id) const;

    std::vector<std::string> arguments;  // as the program sees them
    std::string program;
    std::string sysroot;  // empty if the program needs none
    std::string qemu;
    std::string plugin;
};

}  // namespace cstrace::capture
