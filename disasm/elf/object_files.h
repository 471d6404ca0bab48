// Opens code that a user names directly, and that no trace needs to have mapped.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "disasm/image.h"

namespace cstrace::disasm {

// One image for a program, a shared library or an object file, and one for each member of a static library. Separate
// debug files are also looked for under `symfs`. Throws unless it is all Arm code.
std::vector<std::shared_ptr<const Image>> open_object_files(const std::string& path,
                                                            const std::vector<std::string>& symfs);

}  // namespace cstrace::disasm
