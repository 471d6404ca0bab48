#include "cli/file_guards.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <filesystem>
#include <mutex>
#include <set>

#include "base/error.h"
#include "base/program_hooks.h"

namespace cstrace::cli {
namespace {

std::mutex files_read_mutex;
std::set<std::pair<dev_t, ino_t>> files_read;

void add_file_read(const Descriptor& file) {
    const std::lock_guard lock(files_read_mutex);
    if (struct stat status{}; ::fstat(file.get(), &status) == 0) files_read.emplace(status.st_dev, status.st_ino);
}

bool was_read(const std::string& path) {
    const std::lock_guard lock(files_read_mutex);
    struct stat status {};
    return ::stat(path.c_str(), &status) == 0 && files_read.contains({status.st_dev, status.st_ino});
}

// A child process that removes a folder once its pipe from us closes.
class FolderRemover {
public:
    explicit FolderRemover(const std::string& path) {
        std::array<int, 2> ends{};
        if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("cannot make a pipe");
        const Descriptor watched(ends[0]);
        lifeline_ = Descriptor(ends[1]);
        child_ = ::fork();
        if (child_ == 0) remove_once_closed(watched.get(), path);
    }
    ~FolderRemover() {
        lifeline_ = {};
        if (child_ > 0) ::waitpid(child_, nullptr, 0);
    }

private:
    [[noreturn]] static void remove_once_closed(int lifeline, const std::string& path) {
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

    Descriptor lifeline_;
    pid_t child_ = -1;
};

std::shared_ptr<void> start_remover(const std::string& path) { return std::make_shared<FolderRemover>(path); }

}  // namespace

void guard_files() { program_hooks = {add_file_read, was_read, start_remover}; }

}  // namespace cstrace::cli
