// Instructions and source lines, as the listings show them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "disasm/disassembler.h"
#include "disasm/image.h"

namespace cstrace::report {

struct ShownInstruction {
    uint64_t address = 0;
    std::string text;  // "bl      0x754 <leaf>"
};

// The instructions from `start` up to `end`.
std::vector<ShownInstruction> show_instructions(disasm::Disassembler& disassembler, const disasm::Image& image,
                                                disasm::Isa isa, uint64_t start, uint64_t end);

inline bool same_line(const disasm::SourceLine& a, const disasm::SourceLine& b) {
    return a.line == b.line && a.file == b.file;
}

// Reads each source file once: from below each of `roots`, or else from its own path.
class SourceQuoter {
public:
    explicit SourceQuoter(std::vector<std::string> roots) : roots_(std::move(roots)) {}

    // "main.c:12  return 0;", or only its first part if the file is not here.
    std::string quote(const disasm::SourceLine& line);

private:
    std::vector<std::string> read_lines(const std::string& path) const;

    std::vector<std::string> roots_;
    std::map<std::string, std::vector<std::string>, std::less<>> files_;
};

}  // namespace cstrace::report
