#include "capture/address_filter.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "capture/workload.h"
#include "disasm/image.h"

namespace cstrace::capture {
namespace {

// File offsets, or with no file, addresses in the kernel.
struct FilterRange {
    std::string file;
    uint64_t start;
    uint64_t end;

    auto operator<=>(const FilterRange&) const = default;
};

using FilterRanges = std::vector<FilterRange>;

FilterRanges whole_file(const std::string& file) {
    const std::shared_ptr<disasm::Image> image = disasm::Image::open_elf(file);
    FilterRanges ranges;
    for (const disasm::Segment& segment : image->segments()) {
        if (segment.executable)
            ranges.push_back({file, segment.file_offset, segment.file_offset + segment.bytes.size()});
    }
    if (ranges.empty()) fail("--filter {}: the file holds no code", file);
    return ranges;
}

// A name stands for each of its overloads, and for the parts that the compiler split off, such as NAME.cold.
bool symbol_matches(std::string_view symbol, const std::string& typed) {
    if (symbol == typed || symbol.starts_with(typed + ".")) return true;
    if (!symbol.starts_with("_Z")) return false;
    const std::string readable = disasm::demangle(symbol);
    return readable == typed || readable.starts_with(typed + "(");
}

// If there is no such function, `hint` suggests one.
FilterRanges function_in(const std::string& file, const std::string& name, std::string& hint) {
    const std::shared_ptr<disasm::Image> image = disasm::Image::open_elf(file);
    FilterRanges ranges;
    std::vector<std::string> others;
    for (const disasm::Symbol& symbol : image->symbols()) {
        others.emplace_back(symbol.name);
        if (symbol.name.ends_with("@plt") || !symbol_matches(symbol.name, name)) continue;
        for (const disasm::Segment& segment : image->segments()) {
            const uint64_t within = symbol.address - segment.address;
            if (within >= segment.bytes.size()) continue;
            ranges.push_back({file, segment.file_offset + within, segment.file_offset + within + symbol.size});
        }
    }
    if (ranges.empty()) hint = suggestion(name, others);
    return ranges;
}

FilterRanges resolve_filter(const std::string& typed, const RecordRequest& request, const KernelText* kernel) {
    std::error_code ignored;
    std::string hint;
    if (std::filesystem::is_regular_file(typed, ignored)) return whole_file(typed);
    if (const size_t at = typed.find('@'); at != std::string::npos) {
        FilterRanges ranges = function_in(typed.substr(at + 1), typed.substr(0, at), hint);
        if (ranges.empty()) fail("{} has no function {}{}", typed.substr(at + 1), typed.substr(0, at), hint);
        return ranges;
    }
    if (typed.find('/') != std::string::npos) fail("--filter {}: there is no such file", typed);

    std::string program;
    if (request.pid) {
        program = fmt::format("/proc/{}/exe", *request.pid);
    } else if (!request.traces_everything()) {
        program = find_program(request.command.front());
        if (file_name(program) == typed) return whole_file(program);
    }
    if (!program.empty() && disasm::Image::is_elf(program)) {
        if (FilterRanges ranges = function_in(program, typed, hint); !ranges.empty()) return ranges;
    }
    if (const auto function = kernel != nullptr ? kernel->function(typed) : std::nullopt) {
        return {{"", function->first, function->first + function->second}};
    }
    fail("--filter {} is neither a file nor a function of {}{}", typed, program.empty() ? "the kernel" : program,
         hint.empty() ? "; give a library by its path, and a function in one as SYMBOL@FILE" : hint);
}

}  // namespace

std::string make_address_filter(const RecordRequest& request, const KernelText* kernel, unsigned comparator_pairs) {
    FilterRanges all;
    for (const std::string& typed : request.filters) {
        for (FilterRange& range : resolve_filter(typed, request, kernel)) all.push_back(std::move(range));
    }
    std::ranges::sort(all);
    FilterRanges merged;
    for (const FilterRange& range : all) {
        if (merged.empty() || merged.back().file != range.file || merged.back().end < range.start) {
            merged.push_back(range);
        }
        merged.back().end = std::max(merged.back().end, range.end);
    }
    if (merged.size() > comparator_pairs) {
        fail(
            "the filters need {}, but the trace units have comparators for only {}; name fewer functions, or a whole "
            "file",
            counted(merged.size(), "address range"), comparator_pairs);
    }
    std::vector<std::string> entries;
    for (const FilterRange& range : merged) {
        if (!range.file.empty() && request.traces_everything()) {
            fail("the kernel can filter by file only within one workload; give a command or -p, and drop -a");
        }
        if (range.file.find_first_of(" ,\n") != std::string::npos) {
            fail("the kernel takes no space or comma in a filter's path, as in {}; name a symbolic link to it",
                 range.file);
        }
        // The comparator includes its end, so one byte less keeps the next function out.
        entries.push_back(fmt::format("filter {:#x}/{:#x}{}{}", range.start,
                                      std::max<uint64_t>(range.end - range.start, 2) - 1, range.file.empty() ? "" : "@",
                                      range.file));
    }
    return join(entries, ",");
}

}  // namespace cstrace::capture
