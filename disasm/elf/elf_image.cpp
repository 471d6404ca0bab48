#include "disasm/elf/elf_image.h"

#include "base/error.h"

namespace cstrace::disasm {

ElfImage::ElfImage(std::shared_ptr<const ElfFile> file, DebugSearch search, bool any_machine)
    : file_(std::move(file)), search_(std::move(search)) {
    if (!any_machine || file_->is_arm()) file_->require_arm_code();
}

const std::shared_ptr<const ElfFile>& ElfImage::separate_file() const {
    if (separate_file_) return *separate_file_;
    const bool self_contained = DebugInfo::is_in(*file_) && file_->section_of_type(SHT_SYMTAB) != nullptr;
    return separate_file_.emplace(self_contained ? nullptr : search_.find_debug_file(*file_));
}

const ElfFile& ElfImage::named_file() const {
    if (file_->section_of_type(SHT_SYMTAB) != nullptr) return *file_;
    const std::shared_ptr<const ElfFile>& separate = separate_file();
    return separate && separate->section_of_type(SHT_SYMTAB) != nullptr ? *separate : *file_;
}

const Symbols& ElfImage::loaded_symbols() const {
    if (symbols_) return *symbols_;
    Symbols& symbols = symbols_.emplace();
    read_symbols(*file_, named_file(), symbols);
    return symbols;
}

std::optional<Segment> ElfImage::section(std::string_view name) const {
    const ElfSection* found = file_->section(name);
    if (found == nullptr || (found->header.sh_flags & SHF_ALLOC) == 0) return std::nullopt;
    return Segment{found->header.sh_addr, found->header.sh_offset, file_->contents(found), found->is_code()};
}

const DebugInfo* ElfImage::debug_info() const {
    if (debug_info_) return debug_info_->get();
    std::unique_ptr<DebugInfo>& info = debug_info_.emplace();
    const std::shared_ptr<const ElfFile>& source = DebugInfo::is_in(*file_) ? file_ : separate_file();
    if (!source || !DebugInfo::is_in(*source)) return nullptr;
    try {
        info = std::make_unique<DebugInfo>(source, [&](const std::string& path, const std::string& id) {
            return search_.find_common_file(*source, path, id);
        });
    } catch (const Error& error) {
        debug_problem_ = error.what();
    }
    return info.get();
}

std::string ElfImage::debug_problem() const {
    return debug_info() == nullptr ? debug_problem_ : debug_info()->problem();
}

std::optional<SourceLine> ElfImage::line_at(uint64_t address) const {
    const DebugInfo* info = debug_info();
    return info != nullptr ? info->line_at(address) : std::nullopt;
}

std::vector<std::string> ElfImage::debug_files() const {
    std::vector<std::string> files;
    if (separate_file()) files.push_back(separate_file()->path());
    const DebugInfo* info = debug_info();
    if (info != nullptr && !info->common_file().empty()) files.push_back(info->common_file());
    return files;
}

}  // namespace cstrace::disasm
