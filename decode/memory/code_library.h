#pragma once

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "decode/events.h"
#include "decode/memory/generated_binary.h"
#include "decode/memory/region_history.h"
#include "disasm/code_finder.h"
#include "tracefile/trace.h"

namespace cstrace::decode {

// A binary at one load address. Its file is looked for when the trace first goes there. Thread-safe.
class LoadedCode {
public:
    using Finder = std::function<Location()>;

    // Decides what may take the code's place; see Processes.
    enum class Kind : uint8_t {
        file,       // or generated code that was observed as it ran, which is as certain
        anonymous,  // memory whose code is unknown, or was copied at some other time
        declared,   // what a jitdump or --image says was in such memory
    };

    explicit LoadedCode(Finder find, Kind kind = Kind::file) : find_(std::move(find)), kind_(kind) {}

    Kind kind() const { return kind_; }

    Location locate(uint64_t runtime_address) const {
        std::call_once(found_, [this] { base_ = find_(); });
        return {base_.binary, runtime_address - base_.bias, base_.bias};
    }

private:
    Finder find_;
    Kind kind_;
    mutable std::once_flag found_;
    mutable Location base_;
};

// Owns the binaries of one trace.
class CodeLibrary {
public:
    // `trace` must outlive this, and so must the records that are passed below.
    CodeLibrary(const tracefile::Trace& trace, disasm::SearchPaths paths);

    // Mappings that put the same bytes at the same addresses share one LoadedCode.
    Region map(const tracefile::Mapping& mapping);
    Region map(const tracefile::GeneratedCode& code);
    // An ELF file gives a region for each segment. A file that cannot be read gives none, and a gap in `problems`.
    std::vector<Region> load(const tracefile::Dump& dump, std::vector<Gap>& problems);
    // Code that cannot be had, for the reason given.
    const LoadedCode* absent(const Gap& why, LoadedCode::Kind kind = LoadedCode::Kind::file);

    std::vector<const Binary*> binaries_reached() const;

private:
    Location find(const tracefile::Mapping& mapping);
    const LoadedCode* anonymous_memory_of(int32_t pid);
    const LoadedCode* without_bytes(const tracefile::GeneratedCode& code, LoadedCode::Kind kind);
    const LoadedCode* load_generated(GeneratedBinary& generated, uint64_t bias, LoadedCode::Kind kind,
                                     const Binary& facts);
    std::span<const tracefile::JitFunction> functions_of(int32_t pid) const;
    const Binary* intern(const Binary& binary);

    const tracefile::Trace& trace_;
    bool names_will_do_;        // for samples, code need not have bytes
    mutable std::mutex mutex_;  // for what a LoadedCode uses to find its binary
    disasm::CodeFinder finder_;
    std::map<std::tuple<std::string, std::string, const disasm::Image*, Gap>, Binary> binaries_;
    std::deque<Binary> placeholders_;
    std::deque<LoadedCode> loaded_;
    std::map<std::pair<Gap, LoadedCode::Kind>, const LoadedCode*> absent_;
    // By path, CodeId::name() and the address of the file's first byte.
    std::map<std::tuple<std::string_view, std::string_view, uint64_t>, const LoadedCode*> mapped_;
    std::map<std::tuple<std::string, uint64_t, std::optional<uint64_t>, std::optional<uint64_t>>, std::vector<Region>>
        dumps_;
    std::deque<GeneratedBinary> generated_;
    std::map<int32_t, GeneratedBinary*> generated_by_pid_;
    std::map<int32_t, const LoadedCode*> anonymous_by_pid_;
    std::map<std::tuple<const GeneratedBinary*, uint64_t, LoadedCode::Kind>, const LoadedCode*> versions_;  // by bias
};

}  // namespace cstrace::decode
