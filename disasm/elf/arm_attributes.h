#pragma once

#include <string>

namespace cstrace::disasm {

// "ARMv7-M", "ARMv8-M" or "ARMv8.1-M" if `path` is an ELF file that .ARM.attributes says was built for such a core.
// Empty for any other file.
std::string m_profile_architecture(const std::string& path);

}  // namespace cstrace::disasm
