#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "capture/emulator/plugin/memory_map.h"
#include "capture/emulator/plugin/slot_writer.h"

namespace cstrace::capture::qemu {

// Where an instruction is in a file.
struct FilePlace {
    uint32_t mapping_id = 0;
    uint64_t offset = 0;
};

// The code of one process that the recorder has been told of. Not thread-safe.
//
// Each block that QEMU translates is compared with what a decoder would read at its address. Code that is in no file,
// or differs from its file, is sent to the recorder. Such code has versions, each of at most a page. A version gains
// the instructions that run in it, and is replaced only where one of those changes, so a compiler that appends to a
// page makes no new ones.
class CodeMap {
public:
    CodeMap(Channel& channel, MemoryMap memory) : channel_(channel), memory_(std::move(memory)) {}

    // `code`, which is in the guest's memory and within one page, is about to run at `address`.
    void describe(uint64_t address, std::span<const uint32_t> code, SlotWriter& writer);
    // Of an instruction that has been described; nothing unless it is in a file.
    std::optional<FilePlace> place_of(uint64_t address) const;

    MemoryMap& memory() { return memory_; }
    // The range is unmapped or replaced. If it held code, every thread's fragment ends.
    void unmap(uint64_t start, uint64_t end);
    // Tells the recorder of a mapping in which no code need ever run. Returns its ID.
    uint32_t announce(uint64_t start, uint64_t end, uint64_t file_offset, const char* path, SlotWriter& writer);

private:
    struct FileCode {
        uint32_t mapping_id = 0;
        uint64_t origin = 0;
        uint64_t start = 0;
        std::shared_ptr<const uint32_t> original;  // the file's own words, from `start`; null if it cannot be read
    };
    struct Version {
        uint32_t mapping_id = 0;
        int32_t pid = 0;  // only this process may add to it: its children might add something else
        uint64_t start = 0;
        std::vector<uint32_t> words;  // 0 where nothing has run
    };
    using Regions = RangeMap<std::variant<FileCode, std::shared_ptr<Version>>>;

    const Regions::Range& add_region(uint64_t address, const uint32_t* code, SlotWriter& writer);
    const Regions::Range* add_file(uint64_t address, const MemoryMap::Range& mapping, SlotWriter& writer);
    const Regions::Range* add_qemu_code(uint64_t page, const uint32_t* words, SlotWriter& writer);
    const Regions::Range& add_version(uint64_t start, uint64_t end, SlotWriter& writer);
    void describe_within(const Regions::Range& region, uint64_t address, std::span<const uint32_t> code,
                         SlotWriter& writer);
    void forget(uint64_t start, uint64_t end);

    Channel& channel_;
    MemoryMap memory_;
    Regions regions_;
};

}  // namespace cstrace::capture::qemu
