#include "capture/emulator/plugin/code_map.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <string>

namespace cstrace::capture::qemu {
namespace {

constexpr uint64_t page_of(uint64_t address) { return address & ~(guest_page_size - 1); }

bool starts_like_elf(const void* bytes) { return std::memcmp(bytes, ELFMAG, SELFMAG) == 0; }

// A descriptor of the very file that was mapped, or -1 if its name has gone or is now another's.
int open_backing(const Backing& backing) {
    const int file = ::open(backing.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (struct stat status{}; ::fstat(file, &status) == 0 && status.st_ino == backing.inode) return file;
    ::close(file);
    return -1;
}

bool is_elf_file(int file) {
    std::array<char, SELFMAG> magic{};
    return ::pread(file, magic.data(), magic.size(), 0) == SELFMAG && starts_like_elf(magic.data());
}

std::shared_ptr<const uint32_t> map_original(int file, uint64_t offset, uint64_t size) {
    const uint64_t lead = offset % static_cast<uint64_t>(::getpagesize());  // the host's pages may be larger
    void* copy = ::mmap(nullptr, lead + size, PROT_READ, MAP_PRIVATE, file, static_cast<off_t>(offset - lead));
    if (copy == MAP_FAILED) return nullptr;
    return {static_cast<uint32_t*>(copy) + lead / 4, [=](const uint32_t*) { ::munmap(copy, lead + size); }};
}

// QEMU adds the vdso's address to the addresses in its headers and symbols. Taking it off again gives every process
// the same image.
void copy_vdso(uint64_t address, const uint32_t* words, VdsoImage& image) {
    for (size_t i = 0; i < image.size(); ++i) {
        uint64_t value = 0;
        std::memcpy(&value, words + 2 * i, sizeof value);
        image[i] = value - address <= guest_page_size ? value - address : value;
    }
}

}  // namespace

void CodeMap::describe(uint64_t address, std::span<const uint32_t> code, SlotWriter& writer) {
    while (!code.empty()) {
        const Regions::Range* region = regions_.find(address);
        if (region == nullptr) region = &add_region(address, code.data(), writer);
        const size_t count = std::min<size_t>(code.size(), (region->end - address) / 4);
        describe_within(*region, address, code.first(count), writer);
        address += 4 * count;
        code = code.subspan(count);
    }
}

void CodeMap::describe_within(const Regions::Range& region, uint64_t address, std::span<const uint32_t> code,
                              SlotWriter& writer) {
    uint64_t end = address + code.size_bytes();
    std::shared_ptr<Version> version;
    if (const auto* file = std::get_if<FileCode>(&region.value)) {
        if (!file->original) return;
        if (std::equal(code.begin(), code.end(), file->original.get() + (address - file->start) / 4)) return;
    } else {
        version = *std::get_if<std::shared_ptr<Version>>(&region.value);
        const uint32_t* saved = &version->words[(address - version->start) / 4];
        if (std::equal(code.begin(), code.end(), saved)) return;
        const auto fits = [](uint32_t word, uint32_t old) { return old == 0 || old == word; };
        if (version->pid != ::getpid() || !std::equal(code.begin(), code.end(), saved, fits)) {
            // What follows is likely to be new as well. QEMU has no translation left of a word that has changed.
            const uint32_t* now = code.data();
            for (size_t i = code.size(); end < region.end && (saved[i] == 0 || saved[i] != now[i]); ++i) end += 4;
            version = nullptr;
        }
    }
    if (!version) {
        forget(address, end);
        version = *std::get_if<std::shared_ptr<Version>>(&add_version(address, end, writer).value);
    }
    std::ranges::copy(code, &version->words[(address - version->start) / 4]);
    writer.log_code(version->mapping_id, address - version->start, code);
}

const CodeMap::Regions::Range& CodeMap::add_region(uint64_t address, const uint32_t* code, SlotWriter& writer) {
    const uint64_t page = page_of(address);
    const Regions::Range* region = nullptr;
    if (const MemoryMap::Range* mapping = memory_.find(address)) {
        region = mapping->value.kind == Backing::Kind::file ? add_file(address, *mapping, writer)
                                                            : add_qemu_code(page, code - (address - page) / 4, writer);
    }
    return region != nullptr ? *region : add_version(page, page + guest_page_size, writer);
}

// Null if the file is no ELF file, such as a cache of compiled code: a decoder would make nothing of it.
const CodeMap::Regions::Range* CodeMap::add_file(uint64_t address, const MemoryMap::Range& mapping,
                                                 SlotWriter& writer) {
    const Backing& backing = mapping.value;
    const auto [low, high] = regions_.space_around(address);
    const uint64_t start = std::max(mapping.start, low), end = std::min(mapping.end, high);
    FileCode code{.origin = backing.origin, .start = start};
    std::string path = backing.path;
    if (const int file = open_backing(backing); file >= 0) {
        const bool is_elf = is_elf_file(file);
        code.original = map_original(file, start - backing.origin, end - start);
        ::close(file);
        if (!is_elf) return nullptr;
    } else if (!path.ends_with(" (deleted)")) {
        path += " (deleted)";  // as the kernel would name it
    }
    code.mapping_id = announce(start, end, start - backing.origin, path.c_str(), writer);
    return &regions_.assign({start, end, std::move(code)});
}

// Null unless the page is the vdso, as from QEMU 8.2 on, or else the signal trampoline.
const CodeMap::Regions::Range* CodeMap::add_qemu_code(uint64_t page, const uint32_t* words, SlotWriter& writer) {
    const bool is_vdso = starts_like_elf(words);
    if (!is_vdso && !std::equal(trampoline_code.begin(), trampoline_code.end(), words)) return nullptr;
    if (is_vdso) copy_vdso(page, words, channel_.vdso);
    const uint64_t end = page + guest_page_size;
    const uint32_t id = announce(page, end, 0, is_vdso ? vdso_name : trampoline_name, writer);
    return &regions_.assign({page, end, FileCode{.mapping_id = id, .origin = page, .start = page}});
}

const CodeMap::Regions::Range& CodeMap::add_version(uint64_t start, uint64_t end, SlotWriter& writer) {
    const uint32_t id = ++channel_.last_mapping_id;
    writer.post({.kind = Message::Kind::version,
                 .time = monotonic_time(),
                 .mapping_id = id,
                 .start = start,
                 .size = end - start});
    writer.wait_until_taken();  // another thread may be the first to send its bytes
    Version version{id, ::getpid(), start, std::vector<uint32_t>((end - start) / 4)};
    return regions_.assign({start, end, std::make_shared<Version>(std::move(version))});
}

uint32_t CodeMap::announce(uint64_t start, uint64_t end, uint64_t file_offset, const char* path, SlotWriter& writer) {
    const uint32_t id = ++channel_.last_mapping_id;
    writer.post({.kind = Message::Kind::mapping,
                 .time = monotonic_time(),
                 .mapping_id = id,
                 .start = start,
                 .size = end - start,
                 .file_offset = file_offset},
                path);
    writer.wait_until_taken();  // the recorder reads the file, and the program may be about to delete it
    return id;
}

std::optional<FilePlace> CodeMap::place_of(uint64_t address) const {
    const Regions::Range* region = regions_.find(address);
    const auto* file = region != nullptr ? std::get_if<FileCode>(&region->value) : nullptr;
    return file != nullptr ? std::optional(FilePlace{file->mapping_id, address - file->origin}) : std::nullopt;
}

void CodeMap::unmap(uint64_t start, uint64_t end) {
    memory_.erase(start, end);
    forget(start, end);
}

void CodeMap::forget(uint64_t start, uint64_t end) {
    if (!regions_.erase(start, end)) return;
    const uint64_t now = monotonic_time();
    const int32_t pid = ::getpid();
    for (size_t i = 0; i < Channel::slot_count; ++i) {
        Slot& slot = channel_.slot(i);
        if (channel_.taken[i] && slot.pid == pid) slot.cut(now);
    }
}

}  // namespace cstrace::capture::qemu
