#include "capture/jit/anonymous_code.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "base/mapping_names.h"
#include "capture/process/procfs.h"

namespace cstrace::capture {
namespace {

// Further pages are left out, and are gaps.
constexpr uint64_t most_copied_bytes = 256 << 20;

Descriptor open_process_file(pid_t pid, std::string_view name) {
    return Descriptor(::open(fmt::format("/proc/{}/{}", pid, name).c_str(), O_RDONLY | O_CLOEXEC));
}

}  // namespace

void AnonymousCode::copy_if_due(const tracefile::PerfWriter& writer, const std::set<pid_t>* processes) {
    constexpr int share_of_time = 20;
    if (writer.jit_processes().empty()) return;
    const auto start = std::chrono::steady_clock::now();
    if (start < next_copy_) return;
    for (const auto& [pid, jitdump] : writer.jit_processes()) {
        if (processes == nullptr || processes->contains(pid)) copy(pid);
    }
    next_copy_ = start + share_of_time * (std::chrono::steady_clock::now() - start);
}

void AnonymousCode::copy(pid_t pid) {
    const Descriptor memory = open_process_file(pid, "mem");
    const Descriptor page_map = open_process_file(pid, "pagemap");
    if (!memory || !page_map) return;
    for (const MemoryRegion& region : read_maps(pid)) {
        // An executable stack holds far more of a program's secrets than of its code.
        if (region.executable && is_anonymous_mapping(region.path) && !region.path.starts_with("[stack"))
            copy_range(pid, memory, page_map, region.start, region.end);
    }
}

// A runtime reserves far more than it uses, and reading a page that it has not touched would allocate one.
void AnonymousCode::copy_range(pid_t pid, const Descriptor& memory, const Descriptor& page_map, uint64_t start,
                               uint64_t end) {
    constexpr uint64_t present_or_swapped = uint64_t{3} << 62;
    const uint64_t page_size = ::getpagesize();
    std::map<uint64_t, std::string>& pages = pages_[pid];
    std::array<uint64_t, 512> entries{};
    std::string page(page_size, '\0');
    for (uint64_t address = start; address < end;) {
        const size_t wanted = std::min<uint64_t>(entries.size(), (end - address) / page_size);
        const ssize_t size = ::pread(page_map.get(), entries.data(), wanted * sizeof(uint64_t),
                                     static_cast<off_t>(address / page_size * sizeof(uint64_t)));
        if (size <= 0) return;
        for (const uint64_t entry : std::span(entries).first(size / sizeof(uint64_t))) {
            const uint64_t at = std::exchange(address, address + page_size);
            const bool is_new = !pages.contains(at);
            if ((entry & present_or_swapped) == 0 || (is_new && bytes_held_ >= most_copied_bytes)) continue;
            if (::pread(memory.get(), page.data(), page.size(), static_cast<off_t>(at)) != std::ssize(page)) continue;
            pages[at] = page;
            if (is_new) bytes_held_ += page_size;
        }
    }
}

void AnonymousCode::write(tracefile::PerfWriter& writer) const {
    for (const auto& [pid, pages] : pages_) {
        for (const auto& [address, page] : pages) writer.write_saved_memory(pid, {address, as_bytes(page)});
    }
}

}  // namespace cstrace::capture
