#pragma once

#include <memory>
#include <string>

#include "disasm/image.h"

namespace cstrace::disasm {

// The functions that the text of /proc/kallsyms names, at their addresses at run time, and with no code.
std::shared_ptr<const Image> open_kallsyms(std::string text);

}  // namespace cstrace::disasm
