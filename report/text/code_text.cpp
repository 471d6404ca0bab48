#include "report/text/code_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "base/utf8.h"
#include "report/text/places.h"

namespace cstrace::report {

std::vector<ShownInstruction> show_instructions(disasm::Disassembler& disassembler, const disasm::Image& image,
                                                disasm::Isa isa, uint64_t start, uint64_t end) {
    std::vector<ShownInstruction> shown;
    for (uint64_t address = start; address < end;) {
        const disasm::InstructionText instruction = disassembler.disassemble(isa, image.code_at(address), address);
        if (instruction.size == 0) break;
        const std::string target = instruction.target ? symbol_and_offset(image, *instruction.target) : "";
        const std::string text(trim(instruction.text()));
        shown.push_back({address, target.empty() ? text : fmt::format("{} <{}>", text, target)});
        address += instruction.size;
    }
    return shown;
}

std::string SourceQuoter::quote(const disasm::SourceLine& line) {
    auto file = files_.find(line.file);
    if (file == files_.end()) file = files_.emplace(line.file, read_lines(std::string(line.file))).first;
    const std::string place = fmt::format("{}:{}", printable(file_name(line.file)), line.line);
    const bool has_text = line.line >= 1 && line.line <= file->second.size();
    return has_text ? place + "  " + printable(trim(file->second[line.line - 1])) : place;
}

std::vector<std::string> SourceQuoter::read_lines(const std::string& path) const {
    std::optional<std::string> text;
    for (const std::string& root : roots_) {
        if (!text) text = read_file(fmt::format("{}/{}", root, path));
    }
    if (!text) text = read_file(path);
    if (!text) return {};
    std::ranges::replace(*text, '\t', ' ');
    return source_lines(*text);
}

}  // namespace cstrace::report
