#include "report/text/places.h"

#include <fmt/format.h>

#include "analysis/names.h"
#include "base/text.h"

namespace cstrace::report {

std::string symbol_and_offset(const disasm::Image& image, uint64_t address) {
    return SymbolNamer().symbol_and_offset(image, address);
}

std::string SymbolNamer::symbol_and_offset(const disasm::Image& image, uint64_t address) {
    const disasm::Symbol* symbol = image.symbol_at(address);
    if (symbol == nullptr) return "";
    std::string& name = names_[symbol];
    if (name.empty()) name = analysis::brief_name(disasm::demangle(symbol->name));
    return address == symbol->address ? name : fmt::format("{}+{:#x}", name, address - symbol->address);
}

std::string place_name(std::string_view path, const disasm::Image* image, uint64_t address) {
    if (image == nullptr) return fmt::format("{:#x} in {}", address, printable(file_name(path)));
    const std::string name = symbol_and_offset(*image, address);
    return name.empty() ? fmt::format("{}+{:#x}", printable(file_name(path)), address) : name;
}

std::string place_name(const decode::Location& location) {
    if (location.binary == nullptr) return fmt::format("{:#x}", location.runtime_address());
    return place_name(location.binary->path, location.binary->image.get(), location.address);
}

std::string line_name(const disasm::Image* image, uint64_t address) {
    const std::optional<disasm::SourceLine> line = image != nullptr ? image->line_at(address) : std::nullopt;
    return line ? fmt::format("{}:{}", printable(file_name(line->file)), line->line) : "";
}

std::string gap_name(const decode::Gap& gap) {
    return fmt::format("{}{}{}", tracefile::name_of(gap.cause), gap.detail.empty() ? "" : ": ", printable(gap.detail));
}

}  // namespace cstrace::report
