#include "disasm/generated_image.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <set>

namespace cstrace::disasm {
namespace {

class GeneratedImage final : public Image {
public:
    GeneratedImage(std::string name, GeneratedContents contents)
        : name_(std::move(name)), symbols_(std::move(contents.symbols)), rows_(std::move(contents.rows)) {
        std::ranges::stable_sort(contents.segments, {}, &Segment::address);
        std::ranges::sort(symbols_, {}, &Symbol::address);
        std::ranges::stable_sort(rows_, {}, &GeneratedContents::Row::address);
        for (const Segment& segment : contents.segments) add_segment(segment);
        for (Symbol& symbol : symbols_) symbol.name = *texts_.emplace(symbol.name).first;
        for (GeneratedContents::Row& row : rows_) row.source.file = *texts_.emplace(row.source.file).first;
        build_id_ = hash_contents();
    }

    const std::string& file() const override { return name_; }
    const std::string& build_id() const override { return build_id_; }
    std::span<const Segment> segments() const override { return segments_; }
    std::span<const Symbol> symbols() const override { return symbols_; }
    std::optional<SourceLine> line_at(uint64_t address) const override {
        const Symbol* symbol = symbol_at(address);
        const auto after = std::ranges::upper_bound(rows_, address, {}, &GeneratedContents::Row::address);
        if (symbol == nullptr || after == rows_.begin() || after[-1].address < symbol->address) return std::nullopt;
        return after[-1].source.line != 0 ? std::optional(after[-1].source) : std::nullopt;
    }

private:
    // Segments that touch become one, so that a block can run from one page of code into the next.
    void add_segment(const Segment& segment) {
        if (segments_.empty() || segment.address - segments_.back().address > segments_.back().bytes.size()) {
            segments_.push_back({.address = segment.address, .executable = true});
            bytes_.emplace_back();
        }
        const uint64_t overlap = segments_.back().address + bytes_.back().size() - segment.address;
        bytes_.back().append(as_text(segment.bytes.subspan(std::min<uint64_t>(overlap, segment.bytes.size()))));
        segments_.back().bytes = as_bytes(bytes_.back());
    }

    // 64-bit FNV-1a, as in code_hash().
    std::string hash_contents() const {
        uint64_t hash = 0xcbf29ce484222325;
        const auto add = [&hash](uint64_t address, std::string_view text) {
            constexpr uint64_t prime = 0x100000001b3;
            hash = (hash ^ address) * prime;
            for (const uint8_t byte : as_bytes(text)) hash = (hash ^ byte) * prime;
        };
        for (const Segment& segment : segments_) add(segment.address, as_text(segment.bytes));
        for (const Symbol& symbol : symbols_) add(symbol.address, symbol.name);
        return fmt::format("{:016x}", hash);
    }

    std::string name_;
    std::string build_id_;
    std::deque<std::string> bytes_;  // one for each segment
    std::set<std::string> texts_;
    std::vector<Segment> segments_;
    std::vector<Symbol> symbols_;
    std::vector<GeneratedContents::Row> rows_;
};

}  // namespace

std::shared_ptr<const Image> make_generated_image(std::string name, GeneratedContents contents) {
    return std::make_shared<GeneratedImage>(std::move(name), std::move(contents));
}

}  // namespace cstrace::disasm
