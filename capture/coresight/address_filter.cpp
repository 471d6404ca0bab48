#include "capture/coresight/address_filter.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "capture/process/workload.h"
#include "disasm/file_facts.h"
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

// If there is no such function, `hint` suggests one.
FilterRanges function_in(const std::string& file, const std::string& name, std::string& hint) {
    FilterRanges ranges;
    for (const disasm::FileRange& range : disasm::function_file_ranges(file, name))
        ranges.push_back({file, range.offset, range.offset + range.size});
    if (!ranges.empty()) return ranges;
    const std::shared_ptr<disasm::Image> image = disasm::Image::open_elf(file);
    std::vector<std::string> others;
    for (const disasm::Symbol& symbol : image->symbols()) others.emplace_back(symbol.name);
    hint = suggestion(name, others);
    return ranges;
}

FilterRanges resolve_filter(const std::string& typed, const Target& target, const Tracing& tracing,
                            const KernelText* kernel) {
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
    if (tracing.scope.pid()) {
        program = fmt::format("/proc/{}/exe", *tracing.scope.pid());
    } else if (!tracing.scope.is_machine()) {
        program = find_program(target.command.front());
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

// The kernel compared the inode of the path with that of the mapping, which there is the underlying file's.
bool is_on_overlayfs(const Descriptor& file) {
    struct statfs system {};
    return ::fstatfs(file.get(), &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

}  // namespace

AddressFilter make_address_filter(const Target& target, const Tracing& tracing, const KernelText* kernel,
                                  unsigned comparator_pairs) {
    FilterRanges all;
    for (const std::string& typed : tracing.filters) {
        for (FilterRange& range : resolve_filter(typed, target, tracing, kernel)) all.push_back(std::move(range));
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
    AddressFilter filter;
    for (const FilterRange& range : merged) {
        // The comparator includes its end, so one byte less keeps the next function out.
        const std::string entry = fmt::format("{}filter {:#x}/{:#x}", filter.for_kernel.empty() ? "" : ",", range.start,
                                              std::max<uint64_t>(range.end - range.start, 2) - 1);
        filter.for_kernel += entry;
        filter.for_people += entry;
        if (range.file.empty()) continue;
        if (tracing.scope.is_machine()) {
            fail("the kernel can filter by file only within one workload; give a command or -p, and drop -a");
        }
        filter.files.push_back(open_regular_file(range.file));
        filter.for_kernel += fmt::format("@/proc/self/fd/{}", filter.files.back().get());
        filter.for_people += '@' + range.file;
        if (is_on_overlayfs(filter.files.back())) {
            filter.doubt = fmt::format(
                "{} is on overlayfs, where --filter matches nothing unless the kernel has a fix of October 2025; "
                "if the trace is empty, run the file from a volume or a tmpfs",
                printable(range.file));
        }
    }
    return filter;
}

}  // namespace cstrace::capture
