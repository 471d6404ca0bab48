#include "base/temporary_folder.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <array>
#include <filesystem>

#include "base/error.h"

namespace cstrace {
namespace {

[[noreturn]] void remove_once_closed(int lifeline, const std::string& path) {
    ::setsid();  // out of reach of Ctrl-C
    ::dup2(lifeline, STDIN_FILENO);
    ::closefrom(STDIN_FILENO + 1);
    char byte = 0;
    while (::read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR) {
    }
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
    ::_exit(0);
}

}  // namespace

TemporaryFolder::TemporaryFolder() : path_(temporary_name()) {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("cannot make a pipe");
    const Descriptor watched(ends[0]);
    lifeline_ = Descriptor(ends[1]);
    if (::mkdtemp(path_.data()) == nullptr) fail_errno("cannot make the temporary folder {}; set TMPDIR", path_);
    remover_ = ::fork();
    if (remover_ == 0) remove_once_closed(watched.get(), path_);
}

TemporaryFolder::~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
    lifeline_ = {};
    if (remover_ > 0) ::waitpid(remover_, nullptr, 0);
}

std::string temporary_name() {
    const char* chosen = std::getenv("TMPDIR");
    return fmt::format("{}/cstrace-XXXXXX", chosen != nullptr && *chosen != '\0' ? chosen : "/tmp");
}

}  // namespace cstrace
