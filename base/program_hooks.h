// What only a whole program may do for its files, since it takes state for the process, or a fork. The command sets
// these before anything else. In the library they stay null.
#pragma once

#include <memory>
#include <string>

#include "base/descriptor.h"

namespace cstrace {

struct ProgramHooks {
    void (*note_input)(const Descriptor& file) = nullptr;
    bool (*is_input)(const std::string& path) = nullptr;
    // Has the folder removed if the program ends while the result lives.
    std::shared_ptr<void> (*watch_folder)(const std::string& path) = nullptr;
};

inline ProgramHooks program_hooks;

}  // namespace cstrace
