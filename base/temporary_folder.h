#pragma once

#include <sys/types.h>

#include <string>

#include "base/descriptor.h"

namespace cstrace {

// A private folder under TMPDIR. A child process removes it when this is destroyed, or when the program ends in any
// other way: `cstrace decode | head` ends by a signal.
class TemporaryFolder {
public:
    TemporaryFolder();
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;
    ~TemporaryFolder();

    const std::string& path() const { return path_; }

private:
    std::string path_;
    Descriptor lifeline_;
    pid_t remover_ = -1;
};

// A template under TMPDIR, for mkstemp.
std::string temporary_name();

}  // namespace cstrace
