#pragma once

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include "decode/events.h"
#include "disasm/code_finder.h"
#include "tracefile/trace.h"

namespace cstrace::decode {

// A binary at one load address. Its file is looked for when the trace first goes there. Thread-safe.
class LoadedCode {
public:
    using Finder = std::function<Location()>;

    explicit LoadedCode(Finder find) : find_(std::move(find)) {}

    Location locate(uint64_t runtime_address) const {
        std::call_once(found_, [this] { base_ = find_(); });
        return {base_.binary, runtime_address - base_.bias, base_.bias};
    }

private:
    Finder find_;
    mutable std::once_flag found_;
    mutable Location base_;
};

// Code that lies at [start, end) at run time.
struct Region {
    uint64_t start = 0;
    uint64_t end = 0;
    const LoadedCode* code = nullptr;

    auto operator<=>(const Region&) const = default;
};

// Owns the binaries of one trace.
class CodeLibrary {
public:
    explicit CodeLibrary(disasm::SearchPaths paths) : finder_(std::move(paths)) {}

    // Mappings that put the same bytes at the same addresses share one LoadedCode.
    Region map(const tracefile::Mapping& mapping);
    // An ELF file gives a region for each segment. A file that cannot be read gives none, and a gap in `problems`.
    std::vector<Region> load(const tracefile::Dump& dump, std::vector<Gap>& problems);
    // Code that cannot be had, for the reason given.
    const LoadedCode* absent(const Gap& why);

    std::vector<const Binary*> binaries_reached() const;

private:
    Location find(const disasm::MappedCode& mapping);
    const Binary* intern(const Binary& binary);

    mutable std::mutex mutex_;  // for what find() uses
    disasm::CodeFinder finder_;
    std::map<std::tuple<std::string, std::string, const disasm::Image*, Gap>, Binary> binaries_;
    std::deque<Binary> placeholders_;
    std::deque<LoadedCode> loaded_;
    std::map<std::tuple<std::string, std::string, uint64_t>, const LoadedCode*> mapped_;
    std::map<std::tuple<std::string, uint64_t, std::optional<uint64_t>, std::optional<uint64_t>>, std::vector<Region>>
        dumps_;
};

}  // namespace cstrace::decode
