#include "disasm/kernel/kallsyms.h"

#include "disasm/elf/symbols.h"
#include "disasm/kernel/kcore.h"

namespace cstrace::disasm {
namespace {

class KallsymsImage : public Image {
public:
    explicit KallsymsImage(std::string text) : text_(std::move(text)) {
        // Sizes are not given. This only keeps the last function of a module from claiming what lies beyond it.
        constexpr uint64_t longest_function = 1 << 20;
        std::vector<SymbolCandidate> candidates;
        for (const Kcore::KernelSymbol& symbol : parse_kallsyms(text_)) {
            candidates.push_back(
                {{symbol.address, 0, symbol.name}, symbol.address + longest_function, true, symbol.is_local});
        }
        symbols_ = disjoint_symbols(std::move(candidates));
    }

    const std::string& file() const override { return none_; }
    const std::string& build_id() const override { return none_; }
    std::span<const Segment> segments() const override { return {}; }
    std::span<const Symbol> symbols() const override { return symbols_; }
    std::optional<SourceLine> line_at(uint64_t /*address*/) const override { return std::nullopt; }

private:
    std::string text_;
    std::string none_;
    std::vector<Symbol> symbols_;
};

}  // namespace

std::shared_ptr<const Image> open_kallsyms(std::string text) {
    return std::make_shared<KallsymsImage>(std::move(text));
}

}  // namespace cstrace::disasm
