#include "report/text/code_text.h"

#include <fmt/format.h>

#include "base/text.h"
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

}  // namespace cstrace::report
