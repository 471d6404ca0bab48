// The guest's memory. QEMU keeps it in a shared file, which the model maps too.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>

#include "base/descriptor.h"

namespace cstrace::board {

class Ram {
public:
    static constexpr uint64_t base = 0x40000000;  // on QEMU's virt machine

    explicit Ram(const std::string& path) {
        const Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC));
        const auto size = static_cast<size_t>(lseek(file.get(), 0, SEEK_END));
        void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
        if (start == MAP_FAILED) throw std::runtime_error("cannot map " + path);
        bytes_ = {static_cast<uint8_t*>(start), size};
    }

    // Empty unless all of it is memory.
    std::span<uint8_t> at(uint64_t physical_address, uint64_t size) const {
        const uint64_t offset = physical_address - base;
        if (offset > bytes_.size() || size > bytes_.size() - offset) return {};
        return bytes_.subspan(offset, size);
    }

private:
    std::span<uint8_t> bytes_;
};

}  // namespace cstrace::board
