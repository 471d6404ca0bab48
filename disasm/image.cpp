#include "disasm/image.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/files.h"
#include "disasm/elf/elf_image.h"

namespace cstrace::disasm {
namespace {

class DumpImage : public Image {
public:
    DumpImage(const std::string& path, uint64_t address, uint64_t offset, std::optional<uint64_t> length)
        : path_(path), file_(path) {
        const Bytes all = file_.bytes();
        if (offset > all.size()) fail("{} has {} bytes, so nothing lies at offset {:#x}", path, all.size(), offset);
        // Snapshots in use give lengths beyond the end of their dumps.
        segment_ = {address, offset, all.subspan(offset, std::min(length.value_or(all.size()), all.size() - offset)),
                    true};
    }

    const std::string& file() const override { return path_; }
    const std::string& build_id() const override { return no_build_id_; }
    std::span<const Segment> segments() const override { return {&segment_, 1}; }
    std::span<const Symbol> symbols() const override { return {}; }
    std::optional<SourceLine> line_at(uint64_t /*address*/) const override { return std::nullopt; }

private:
    std::string path_;
    std::string no_build_id_;
    MappedFile file_;
    Segment segment_;
};

}  // namespace

std::string demangle(std::string_view name) {
    if (!name.starts_with("_Z")) return std::string(name);
    const std::string mangled(name.substr(0, name.find('@')));
    const std::unique_ptr<char, void (*)(void*)> plain(abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr),
                                                       std::free);
    return plain ? std::string(plain.get()).append(name.substr(mangled.size())) : std::string(name);
}

std::shared_ptr<Image> Image::open_elf(const std::string& path) {
    return std::make_shared<ElfImage>(std::make_shared<const ElfFile>(path), DebugSearch{});
}

std::shared_ptr<Image> Image::open_dump(const std::string& path, uint64_t address, uint64_t offset,
                                        std::optional<uint64_t> length) {
    return std::make_shared<DumpImage>(path, address, offset, length);
}

bool Image::is_elf(const std::string& path) {
    try {
        return as_text(MappedFile(path).bytes()).starts_with(ELFMAG);
    } catch (const Error&) {
        return false;
    }
}

Bytes Image::code_at(uint64_t address) const {
    constexpr size_t few = 16;  // an ELF file's, which may overlap; generated code has thousands, which do not
    std::span<const Segment> candidates = segments();
    if (candidates.size() > few) {
        const auto after = std::ranges::upper_bound(candidates, address, {}, &Segment::address);
        candidates = {after - std::min<ptrdiff_t>(1, after - candidates.begin()), after};
    }
    for (const Segment& segment : candidates) {
        if (address - segment.address < segment.bytes.size()) return segment.bytes.subspan(address - segment.address);
    }
    return {};
}

std::string Image::code_hash() const {
    constexpr size_t elf_header_size = 64;  // which strip changes
    uint64_t hash = 0xcbf29ce484222325;
    for (const Segment& segment : segments()) {
        if (!segment.executable) continue;
        for (size_t at = as_text(segment.bytes).starts_with("\177ELF") ? elf_header_size : 0;
             at + 4 <= segment.bytes.size(); at += 4) {
            hash = (hash ^ load<uint32_t>(segment.bytes.data() + at)) * 0x100000001b3;
        }
    }
    return fmt::format("{:016x}", hash);
}

const Symbol* Image::symbol_at(uint64_t address) const {
    const std::span<const Symbol> all = symbols();
    const auto after = std::ranges::upper_bound(all, address, {}, &Symbol::address);
    if (after == all.begin()) return nullptr;
    const Symbol& symbol = *std::prev(after);
    return address - symbol.address < symbol.size ? &symbol : nullptr;
}

}  // namespace cstrace::disasm
