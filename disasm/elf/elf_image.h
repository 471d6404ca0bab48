// For this folder only.
#pragma once

#include <memory>
#include <optional>

#include "disasm/dwarf/debug_info.h"
#include "disasm/elf/debug_search.h"
#include "disasm/elf/elf_file.h"
#include "disasm/elf/symbols.h"
#include "disasm/image.h"

namespace cstrace::disasm {

class ElfImage : public Image {
public:
    // Throws unless `file` holds Arm code, or with `any_machine` is for some other machine.
    ElfImage(std::shared_ptr<const ElfFile> file, DebugSearch search, bool any_machine = false);

    const std::string& file() const override { return file_->path(); }
    const std::string& build_id() const override { return file_->build_id(); }
    std::span<const Segment> segments() const override { return file_->segments(); }
    std::span<const Symbol> symbols() const override { return loaded_symbols().functions; }
    bool is_arm() const override { return file_->is_arm(); }
    std::span<const CodeMark> marks() const override { return loaded_symbols().marks; }
    std::optional<SourceLine> line_at(uint64_t address) const override;
    std::optional<Segment> section(std::string_view name) const override;
    const DebugInfo* debug_info() const override;
    std::string debug_problem() const override;
    std::vector<std::string> debug_files() const override;

    const ElfFile& elf() const { return *file_; }
    // The file with the fullest symbol table.
    const ElfFile& named_file() const;

private:
    const Symbols& loaded_symbols() const;
    const std::shared_ptr<const ElfFile>& separate_file() const;

    std::shared_ptr<const ElfFile> file_;
    DebugSearch search_;
    mutable std::optional<std::shared_ptr<const ElfFile>> separate_file_;
    mutable std::optional<Symbols> symbols_;
    mutable std::optional<std::unique_ptr<DebugInfo>> debug_info_;
    mutable std::string debug_problem_;
};

}  // namespace cstrace::disasm
