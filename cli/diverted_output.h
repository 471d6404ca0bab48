#pragma once

#include <fcntl.h>
#include <unistd.h>

#include "base/descriptor.h"

namespace cstrace::cli {

// Sends what a workload prints to standard error, and so keeps it out of a result that another program will read.
class StandardOutputDiverted {
public:
    StandardOutputDiverted() : saved_(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) {
        ::dup2(STDERR_FILENO, STDOUT_FILENO);
    }
    StandardOutputDiverted(const StandardOutputDiverted&) = delete;
    StandardOutputDiverted& operator=(const StandardOutputDiverted&) = delete;
    ~StandardOutputDiverted() { ::dup2(saved_.get(), STDOUT_FILENO); }

    // Where standard output led.
    int original() const { return saved_.get(); }

private:
    Descriptor saved_;
};

}  // namespace cstrace::cli
