#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/code_id.h"
#include "disasm/image.h"

namespace cstrace::disasm {

class Debuginfod;

struct SearchPaths {
    std::vector<std::string> symfs;  // in order; if there are any, a host file needs a matching build ID
    std::string vmlinux;
    std::string kcore_directory;
    std::map<std::string, Bytes> embedded;  // ELF images by mapping name; the bytes must outlive every Image
    // Copies that a recorder kept, by CodeId::name(): ELF files in parts, and folders that hold them under that name.
    std::map<std::string, std::vector<Bytes>> saved_binaries;
    std::vector<std::string> saved_binary_directories;
    std::set<std::string> shared_names;            // the file names of several traced files that have no CodeId
    bool any_machine = false;                      // also take code that is not Arm's, for its symbols
    std::shared_ptr<const Debuginfod> debuginfod;  // the last resort; null unless the user asked for it
};

// A mapping as the recorder saw it.
struct MappedCode {
    std::string path;
    std::string build_id;
    bool kernel = false;
    uint64_t start = 0;
    uint64_t size = 0;
    uint64_t file_offset = 0;  // for "[kernel.kallsyms]SYMBOL", that symbol's address at run time
    std::string code_hash;     // see CodeId
};

struct FoundCode {
    std::shared_ptr<const Image> image;  // null if there is no usable copy
    uint64_t bias = 0;                   // address at run time, less address in the image
    std::string problem;                 // why there is no image, and what is needed
    bool other_build = false;            // a file was there, but with another build ID
    std::string member;                  // for a library that was mapped by its offset in an APK, its name there
};

// Recorders pad a short build ID with zeros, and cut a long one to 20 bytes. An empty one matches nothing.
bool same_build_id(std::string_view first, std::string_view second);

// Finds the file behind a mapping, and its separate debug information. Each file is opened once. Not thread-safe.
class CodeFinder {
public:
    explicit CodeFinder(SearchPaths paths);
    ~CodeFinder();

    FoundCode find(const MappedCode& mapping);
    // For a binary that a stored profile names. The bias is 0.
    FoundCode find(const std::string& path, const std::string& build_id, const std::string& code_hash = {});
    // `path`, or if nothing is there, a file of its name in one of the search folders.
    std::string find_dump(const std::string& path) const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace cstrace::disasm
