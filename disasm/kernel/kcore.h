// The kernel's code as it ran, saved from /proc/kcore. For this folder only.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "disasm/code_finder.h"
#include "disasm/elf/elf_file.h"

namespace cstrace::disasm {

class Kcore : public std::enable_shared_from_this<Kcore> {
public:
    struct KernelSymbol {
        uint64_t address = 0;
        std::string_view name;
        std::string_view module;  // empty for the kernel itself
        bool is_local = false;
    };

    // Throws if `directory` has no usable kcore. Without kallsyms there are no symbols.
    explicit Kcore(const std::string& directory);

    // The code of the kernel (`module` is empty) or of a module. `on_disk` is its vmlinux or .ko, if that was found,
    // and then lends its addresses, symbols and lines. There is no image if none of the mapping was saved.
    FoundCode find(const MappedCode& mapping, const std::string& module, const FoundCode& on_disk) const;

    const ElfFile& file() const { return file_; }
    // Those in code, in the order of kallsyms.
    const std::vector<KernelSymbol>& symbols() const;

private:
    ElfFile file_;
    std::string kallsyms_path_;
    mutable std::optional<std::string> kallsyms_;
    mutable std::vector<KernelSymbol> symbols_;
};

// The symbols of code in the text of /proc/kallsyms, into which they point.
std::vector<Kcore::KernelSymbol> parse_kallsyms(std::string_view text);

}  // namespace cstrace::disasm
