#pragma once

#include <sys/types.h>

#include <functional>

#include "base/descriptor.h"

namespace cstrace::capture {

// Undoes a change to another process however we end, even by SIGKILL: a child waits for our end, and then runs `undo`.
// It sees our memory as it is now. Make it before any event is opened, or it would keep that event alive.
class Guardian {
public:
    explicit Guardian(std::function<void()> undo);
    Guardian(const Guardian&) = delete;
    Guardian& operator=(const Guardian&) = delete;
    ~Guardian();

private:
    std::function<void()> undo_;
    Descriptor lifeline_;
    pid_t pid_ = -1;
};

}  // namespace cstrace::capture
