// Code that no file holds: what a just-in-time compiler or the kernel writes while it runs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace cstrace::tracefile {

// Stands for the kernel wherever generated code is kept by process.
constexpr int32_t kernel_pid = -1;

// A side-band record: from now on these bytes lie at `start`.
struct GeneratedCode {
    enum class Source : uint8_t {
        observed,   // by the emulator or in a TEXT_POKE record, so that they replace whatever lay there
        declared,   // in a jitdump or with --image, which speak only for memory that no file backs
        contested,  // a jitdump has other code there too, and no times to tell which of them ran when
    };

    Source source = Source::observed;
    int32_t pid = 0;
    uint64_t start = 0;
    uint64_t size = 0;
    Bytes bytes;                     // empty if the recording lacks them
    std::optional<size_t> function;  // index into JitProcess::functions, if the record is about one function
};

// From `address` up to the next row or the end of the function.
struct JitLine {
    uint64_t address = 0;
    uint32_t line = 0;
    std::string_view file;
};

// A function that a jitdump, a perf map or a KSYMBOL record names.
struct JitFunction {
    std::string name;
    uint64_t start = 0;
    uint64_t size = 0;
    Bytes bytes;        // only a jitdump gives these, and the two fields below
    uint64_t time = 0;  // when it was loaded, by the runtime's clock
    std::vector<JitLine> lines;
};

// Executable anonymous memory, as the recorder last saw it.
struct SavedMemory {
    uint64_t start = 0;
    Bytes bytes;
};

struct JitProcess {
    std::vector<JitFunction> functions;  // in the order in which they were written; they may overlap
    std::vector<SavedMemory> saved_memory;
};

}  // namespace cstrace::tracefile
