#include "base/temporary_folder.h"

#include <filesystem>

#include "base/error.h"
#include "base/program_hooks.h"

namespace cstrace {

TemporaryFolder::TemporaryFolder() : path_(temporary_name()) {
    if (::mkdtemp(path_.data()) == nullptr) fail_errno("cannot make the temporary folder {}; set TMPDIR", path_);
    if (program_hooks.watch_folder != nullptr) watcher_ = program_hooks.watch_folder(path_);
}

TemporaryFolder::~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
}

std::string temporary_name() {
    const char* chosen = std::getenv("TMPDIR");
    return fmt::format("{}/cstrace-XXXXXX", chosen != nullptr && *chosen != '\0' ? chosen : "/tmp");
}

}  // namespace cstrace
