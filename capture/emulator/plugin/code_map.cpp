#include "capture/emulator/plugin/code_map.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace cstrace::capture::qemu {
namespace {

constexpr uint64_t guest_page = 4096;
constexpr const char* anonymous = "//anon";  // perf's name

struct HostMapping {
    uint64_t start = 0;
    uint64_t end = 0;
    uint64_t file_offset = 0;
    std::string path;
};

// Anonymous memory is taken a page at a time, because the host merges it with its neighbours.
HostMapping find_host_mapping(uint64_t address) {
    HostMapping found{address & ~(guest_page - 1), (address | (guest_page - 1)) + 1, 0, anonymous};
    FILE* maps = std::fopen("/proc/thread-self/maps", "re");
    if (maps == nullptr) return found;
    char* line = nullptr;
    for (size_t capacity = 0; ::getline(&line, &capacity, maps) > 0;) {
        HostMapping next;
        int path_at = 0;
        std::sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %*s %*s %n", &next.start, &next.end,
                    &next.file_offset, &path_at);
        if (address >= next.end) continue;
        next.path.assign(line + path_at, std::strcspn(line + path_at, "\n"));
        if (address >= next.start && next.path.starts_with('/')) found = next;
        break;
    }
    std::free(line);
    std::fclose(maps);
    return found;
}

std::shared_ptr<const uint8_t> map_original(const std::string& path, uint64_t offset, uint64_t size) {
    struct stat status {};
    if (path == anonymous || ::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return nullptr;
    const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    void* copy = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, static_cast<off_t>(offset));
    ::close(file);
    if (copy == MAP_FAILED) return nullptr;
    return {static_cast<uint8_t*>(copy), [size](uint8_t* bytes) { ::munmap(bytes, size); }};
}

void post_mapping(SlotWriter& slot_writer, uint64_t start, uint64_t end, uint64_t file_offset, const char* path) {
    slot_writer.post({.kind = Message::Kind::mapping,
                      .time = monotonic_time(),
                      .start = start,
                      .size = end - start,
                      .file_offset = file_offset},
                     path);
    slot_writer.wait_until_taken();  // the recorder reads the build ID, and the program may be about to delete the file
}

}  // namespace

CodeMap::Regions::iterator CodeMap::first_ending_after(uint64_t address) {
    const auto next = regions_.upper_bound(address);
    return next != regions_.begin() && std::prev(next)->second.end > address ? std::prev(next) : next;
}

void CodeMap::describe(uint64_t address, std::span<const uint8_t> code, SlotWriter& slot_writer) {
    const uint64_t end = address + code.size();
    for (uint64_t at = address; at < end;) {
        auto region = first_ending_after(at);
        if (region == regions_.end() || region->first > at) region = announce(at, &code[at - address], slot_writer);
        const uint64_t size = std::min(end, region->second.end) - at;
        const uint8_t* original = region->second.original.get();
        if (original != nullptr && std::memcmp(original + (at - region->first), &code[at - address], size) != 0) {
            forget(at, size);  // the program has patched itself, and its file would now mislead a decoder
            regions_[at] = {at + size, nullptr};
            post_mapping(slot_writer, at, at + size, 0, anonymous);
        }
        at += size;
    }
}

CodeMap::Regions::iterator CodeMap::announce(uint64_t address, const uint8_t* host_address, SlotWriter& slot_writer) {
    const uint64_t base = reinterpret_cast<uint64_t>(host_address) - address;
    HostMapping host = find_host_mapping(address + base);
    uint64_t start = host.start - base;
    uint64_t end = host.end - base;
    const auto next = regions_.upper_bound(address);
    if (next != regions_.end()) end = std::min(end, next->first);
    if (next != regions_.begin()) start = std::max(start, std::prev(next)->second.end);
    const uint64_t file_offset = host.path == anonymous ? 0 : host.file_offset + (start + base - host.start);

    const Region region{end, map_original(host.path, file_offset, end - start)};
    if (host.path == anonymous && address % guest_page == 0 &&
        std::memcmp(host_address, trampoline_code.data(), sizeof trampoline_code) == 0) {
        host.path = trampoline_name;
    }
    post_mapping(slot_writer, start, end, file_offset, host.path.c_str());
    return regions_.emplace(start, region).first;
}

void CodeMap::forget(uint64_t start, uint64_t size) {
    const uint64_t end = start + size;
    auto region = first_ending_after(start);
    if (end <= start || region == regions_.end() || region->first >= end) return;
    while (region != regions_.end() && region->first < end) {
        const auto [old_start, old] = *region;
        region = regions_.erase(region);
        if (old_start < start) regions_[old_start] = {start, old.original};
        if (old.end > end) {
            const uint8_t* rest = old.original ? old.original.get() + (end - old_start) : nullptr;
            regions_[end] = {old.end, {old.original, rest}};
        }
    }

    const uint64_t now = monotonic_time();
    const int32_t pid = ::getpid();
    for (size_t i = 0; i < Channel::slot_count; ++i) {
        Slot& slot = channel_.slot(i);
        if (!channel_.taken[i] || slot.pid != pid) continue;
        uint64_t none = 0;
        slot.cut_time.compare_exchange_strong(none, now);
        slot.limit = 0;
    }
}

}  // namespace cstrace::capture::qemu
