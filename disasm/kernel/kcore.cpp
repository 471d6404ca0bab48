#include "disasm/kernel/kcore.h"

#include <algorithm>
#include <charconv>
#include <unordered_map>

#include "base/files.h"
#include "disasm/elf/symbols.h"

namespace cstrace::disasm {
namespace {

// "ffff800008010000 T _stext", with "\t[module]" after a module's symbol.
std::optional<Kcore::KernelSymbol> parse_kallsyms_line(std::string_view line) {
    Kcore::KernelSymbol symbol;
    const size_t space = std::from_chars(line.begin(), line.end(), symbol.address, 16).ptr - line.begin();
    if (symbol.address == 0 || line.size() < space + 4) return std::nullopt;
    const char type = line[space + 1];
    if (type != 't' && type != 'T' && type != 'w' && type != 'W') return std::nullopt;
    symbol.is_local = type == 't';
    symbol.name = line.substr(space + 3);
    if (const size_t tab = symbol.name.find("\t["); tab != std::string_view::npos) {
        symbol.module = symbol.name.substr(tab + 2, symbol.name.find(']', tab) - tab - 2);
        symbol.name = symbol.name.substr(0, tab);
    }
    if (symbol.name.empty() || symbol.name[0] == '$') return std::nullopt;
    return symbol;
}

class RunningKernelImage : public Image {
public:
    RunningKernelImage(std::shared_ptr<const Kcore> kcore, std::vector<Segment> segments, std::string module,
                       std::string build_id, const FoundCode& on_disk)
        : kcore_(std::move(kcore)),
          segments_(std::move(segments)),
          module_(std::move(module)),
          build_id_(std::move(build_id)),
          on_disk_(on_disk.image),
          bias_(on_disk.bias) {
        for (Segment& segment : segments_) segment.address -= bias_;
    }

    const std::string& file() const override { return kcore_->file().path(); }
    const std::string& build_id() const override { return on_disk_ ? on_disk_->build_id() : build_id_; }
    std::span<const Segment> segments() const override { return segments_; }
    std::span<const Symbol> symbols() const override {
        if (on_disk_ && !on_disk_->symbols().empty()) return on_disk_->symbols();
        return symbols_ ? *symbols_ : symbols_.emplace(symbols_from_kallsyms());
    }
    std::optional<SourceLine> line_at(uint64_t address) const override {
        return on_disk_ ? on_disk_->line_at(address) : std::nullopt;
    }
    std::span<const CodeMark> marks() const override { return on_disk_ ? on_disk_->marks() : Image::marks(); }
    const DebugInfo* debug_info() const override { return on_disk_ ? on_disk_->debug_info() : nullptr; }
    std::vector<std::string> debug_files() const override {
        if (!on_disk_) return {};
        std::vector<std::string> files = on_disk_->debug_files();
        files.insert(files.begin(), on_disk_->file());
        return files;
    }

private:
    std::vector<Symbol> symbols_from_kallsyms() const {
        std::vector<SymbolCandidate> candidates;
        for (const Kcore::KernelSymbol& symbol : kcore_->symbols()) {
            // Modules that have no mapping of their own are seen through the kernel's.
            if (!module_.empty() && symbol.module != module_) continue;
            const uint64_t address = symbol.address - bias_;
            const size_t room = code_at(address).size();
            if (room != 0) candidates.push_back({{address, 0, symbol.name}, address + room, true, symbol.is_local});
        }
        return disjoint_symbols(std::move(candidates));
    }

    std::shared_ptr<const Kcore> kcore_;
    std::vector<Segment> segments_;
    std::string module_;
    std::string build_id_;
    std::shared_ptr<const Image> on_disk_;
    uint64_t bias_;
    mutable std::optional<std::vector<Symbol>> symbols_;
};

// Where a module's code starts depends on how the kernel was configured, and kallsyms knows better than we can tell.
std::optional<uint64_t> bias_from_kallsyms(const Kcore& kcore, std::string_view module, const Image& on_disk) {
    std::unordered_map<std::string_view, uint64_t> running;
    for (const Kcore::KernelSymbol& symbol : kcore.symbols()) {
        if (symbol.module == module) running.emplace(symbol.name, symbol.address);
    }
    for (const Symbol& symbol : on_disk.symbols()) {
        if (const auto found = running.find(symbol.name); found != running.end()) return found->second - symbol.address;
    }
    return std::nullopt;
}

}  // namespace

Kcore::Kcore(const std::string& directory) : file_(directory + "/kcore"), kallsyms_path_(directory + "/kallsyms") {
    file_.require_arm_code();
}

std::vector<Kcore::KernelSymbol> parse_kallsyms(std::string_view text) {
    std::vector<Kcore::KernelSymbol> symbols;
    while (!text.empty()) {
        const std::string_view line = text.substr(0, text.find('\n'));
        text.remove_prefix(std::min(line.size() + 1, text.size()));
        if (const auto symbol = parse_kallsyms_line(line)) symbols.push_back(*symbol);
    }
    return symbols;
}

const std::vector<Kcore::KernelSymbol>& Kcore::symbols() const {
    if (!kallsyms_) symbols_ = parse_kallsyms(kallsyms_.emplace(read_file(kallsyms_path_).value_or("")));
    return symbols_;
}

FoundCode Kcore::find(const MappedCode& mapping, const std::string& module, const FoundCode& on_disk) const {
    FoundCode found = on_disk;
    if (!module.empty()) {
        found.bias =
            on_disk.image ? bias_from_kallsyms(*this, module, *on_disk.image).value_or(on_disk.bias) : mapping.start;
    }
    // Recorders differ in where they end the kernel's own mapping, so it gets all that was saved.
    const uint64_t start = module.empty() ? 0 : std::max(mapping.start, found.bias);
    const uint64_t end = module.empty() ? ~uint64_t{0} : mapping.start + mapping.size;
    std::vector<Segment> segments;
    for (const Segment& saved : file_.segments()) {
        const uint64_t first = std::max(start, saved.address);
        const uint64_t last = std::min(end, saved.address + saved.bytes.size());
        if (first >= last) continue;
        const uint64_t skipped = first - saved.address;
        segments.push_back({first, saved.file_offset + skipped, saved.bytes.subspan(skipped, last - first), true});
    }
    if (segments.empty()) return {};
    return {
        std::make_shared<RunningKernelImage>(shared_from_this(), std::move(segments), module, mapping.build_id, found),
        found.bias};
}

}  // namespace cstrace::disasm
