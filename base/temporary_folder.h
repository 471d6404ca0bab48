#pragma once

#include <memory>
#include <string>

namespace cstrace {

// A private folder under TMPDIR. It is removed when this is destroyed; for any other end, see ProgramHooks.
class TemporaryFolder {
public:
    TemporaryFolder();
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;
    ~TemporaryFolder();

    const std::string& path() const { return path_; }

private:
    std::string path_;
    std::shared_ptr<void> watcher_;
};

// A template under TMPDIR, for mkstemp.
std::string temporary_name();

}  // namespace cstrace
