#include "tracefile/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <vector>

#include "base/error.h"
#include "base/temporary_folder.h"

namespace cstrace::tracefile {
namespace {

Descriptor spool(const Descriptor& input, const std::string& name) {
    std::string temporary = temporary_name();
    Descriptor copy(::mkostemp(temporary.data(), O_CLOEXEC));
    if (!copy) fail_errno("cannot keep a copy of {} in {}; set TMPDIR", name, temporary);
    ::unlink(temporary.c_str());
    std::vector<uint8_t> block(1 << 20);
    for (;;) {
        const ssize_t size = ::read(input.get(), block.data(), block.size());
        if (size == 0) return copy;
        if (size < 0 && errno != EINTR) fail_errno("cannot read {}", name);
        if (size > 0) write_all(copy.get(), Bytes(block).first(size), temporary);
    }
}

}  // namespace

std::shared_ptr<const MappedFile> map_input(const std::string& path) {
    std::error_code ignored;
    if (path != "-" && !std::filesystem::is_fifo(path, ignored)) return std::make_shared<MappedFile>(path);

    const std::string name = input_name(path);
    const Descriptor input(path == "-" ? ::dup(STDIN_FILENO) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    struct stat status {};
    if (!input || ::fstat(input.get(), &status) != 0) fail_errno("cannot read {}", name);
    if (S_ISCHR(status.st_mode)) fail("{} is a terminal or a device: pipe a trace into it, or name a file", name);
    note_input(input);
    if (S_ISREG(status.st_mode)) return std::make_shared<MappedFile>(input, name);
    return std::make_shared<MappedFile>(spool(input, name), name);
}

}  // namespace cstrace::tracefile
