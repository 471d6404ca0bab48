#include "disasm/file_facts.h"

#include <map>

#include "base/error.h"
#include "disasm/elf/elf_image.h"

namespace cstrace::disasm {
namespace {

bool is_called(std::string_view symbol, std::string_view name) {
    const std::string_view whole = symbol.substr(0, symbol.find('.'));
    if (symbol == name || whole == name) return true;
    if (!whole.starts_with("_Z")) return false;
    const std::string plain = demangle(whole);
    return plain.starts_with(name) && (plain.size() == name.size() || plain[name.size()] == '(');
}

}  // namespace

CodeId code_id_of(const Image& image) { return {image.build_id(), image.build_id().empty() ? image.code_hash() : ""}; }

CodeId code_id_of_file(const std::string& path) {
    CodeId id{build_id_of_file(path)};
    if (!id.known()) id.code_hash = code_hash_of_file(path);
    return id;
}

std::string build_id_of_file(const std::string& path) {
    try {
        return ElfFile(path).build_id();
    } catch (const Error&) {
        return {};
    }
}

std::string code_hash_of_file(const std::string& path) {
    try {
        const std::shared_ptr<const Image> image = Image::open_elf(path);
        return image->build_id().empty() ? image->code_hash() : "";
    } catch (const Error&) {
        return {};
    }
}

std::vector<FileRange> function_file_ranges(const std::string& path, std::string_view name) {
    const ElfImage image(std::make_shared<const ElfFile>(path), DebugSearch{});
    const ElfSymbolTable table = image.named_file().symbol_table();
    std::map<uint64_t, FileRange> by_offset;
    for (size_t index = 1; index < table.size(); ++index) {
        const ElfSymbol symbol = table[index];
        if (symbol.section == nullptr || !symbol.section->is_code() || !is_called(symbol.name, name)) continue;
        const uint64_t address = symbol.value & ~uint64_t{1};
        const Symbol* function = image.symbol_at(address);
        if (function == nullptr) continue;
        const uint64_t size = symbol.size != 0 ? symbol.size : function->address + function->size - address;
        for (const Segment& segment : image.segments()) {
            const uint64_t within = address - segment.address;
            if (within >= segment.bytes.size()) continue;
            const uint64_t offset = segment.file_offset + within;
            by_offset[offset] = {offset, size, symbol.name.find(".cold") != std::string_view::npos,
                                 symbol.type == STT_GNU_IFUNC};
        }
    }
    std::vector<FileRange> ranges;
    ranges.reserve(by_offset.size());
    for (const auto& [offset, range] : by_offset) ranges.push_back(range);
    return ranges;
}

}  // namespace cstrace::disasm
