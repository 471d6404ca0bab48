// What a recorder needs to know about a program, without loading it as an Image.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/code_id.h"

namespace cstrace::disasm {

class Image;

CodeId code_id_of(const Image& image);
// Not known() if the file is unreadable, or has no build ID and is not for Arm.
CodeId code_id_of_file(const std::string& path);

// Lower-case hex. Empty if there is none, or the file is unreadable or not ELF.
std::string build_id_of_file(const std::string& path);
// Image::code_hash(). Empty if the file has a build ID, or is unreadable or not for Arm.
std::string code_hash_of_file(const std::string& path);

struct FileRange {
    uint64_t offset = 0;
    uint64_t size = 0;
    bool is_cold = false;      // split off from the function, and never called
    bool is_resolver = false;  // of an indirect function, whose real code has other names
};

// Where the code of each function called `name` lies in the file, as address filters need it. The name may be any
// alias: mangled, demangled, or demangled and without its parameters. Parts that the compiler split off, such as
// NAME.cold, count too. By offset; empty if there is no such function. Throws unless `path` is an ELF file for Arm.
std::vector<FileRange> function_file_ranges(const std::string& path, std::string_view name);

}  // namespace cstrace::disasm
