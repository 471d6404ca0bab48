#include "report/path/listing.h"

#include <array>
#include <cstring>
#include <memory>

#include "analysis/names.h"
#include "analysis/path/block_cache.h"
#include "base/flat_map.h"
#include "base/style.h"
#include "base/text.h"
#include "report/text/code_text.h"
#include "report/text/places.h"

namespace cstrace::report {
namespace {

// What starts each line: the instruction's number and the thread. Formatting the number would cost more than all the
// rest of a line, so its last three digits come from a table.
class Margin {
public:
    static constexpr size_t digits = 11, size = digits + 8;
    static constexpr uint64_t too_long = 100'000'000'000;  // from here on, a margin has only the last digits

    struct Line {
        uint32_t offset = 0;
        uint32_t instructions = 0;
    };

    void reset(uint64_t number, const std::string& thread) {
        thread_ = thread;
        thousands_ = number / 1000;
        units_ = number % 1000;
        const std::string text = fmt::format("{:>{}} {:>7.7}", number, digits, thread_);
        std::memcpy(text_.data(), text.data() + text.size() - size, size);
    }
    void add(uint64_t amount) {
        units_ += amount;
        if (units_ >= 1000 || thousands_ == 0) reset(1000 * thousands_ + units_, thread_);
    }
    void copy_to(char* line) const {
        std::memcpy(line, text_.data(), size);
        if (thousands_ != 0) std::memcpy(line + digits - 3, &three_digits[3 * units_], 3);
    }
    // copy_to() and add() for each line. The state is in locals, since a write to `text` might change any member.
    void fill_in(char* text, std::span<const Line> lines) {
        for (auto line = lines.begin(); line != lines.end();) {
            if (thousands_ == 0) {
                copy_to(text + line->offset);
                add(line++->instructions);
                continue;
            }
            const std::array<char, size> margin = text_;
            uint64_t units = units_;
            for (; line != lines.end() && units < 1000; units += line++->instructions) {
                char* const to = text + line->offset;
                std::memcpy(to, margin.data(), size);
                std::memcpy(to + digits - 3, &three_digits[3 * units], 3);
            }
            add(units - units_);
        }
    }

private:
    static constexpr auto three_digits = [] {
        std::array<char, 3000> table{};
        for (size_t i = 0; i < table.size(); ++i) table[i] = '0' + i / 3 / std::array{100, 10, 1}[i % 3] % 10;
        return table;
    }();

    std::array<char, size> text_{};
    std::string thread_;
    uint64_t thousands_ = 0;
    uint64_t units_ = 0;
};

// A block's lines, with blank margins, and without the end of the last line.
struct BlockLines {
    std::string text;
    std::vector<uint32_t> margins;      // their offsets in `text`
    std::array<std::string, 2> ending;  // by whether the branch was taken
    std::string first_quote;            // goes before `text`, unless the previous run ended on that line
    disasm::SourceLine first_line;
    disasm::SourceLine last_line;
};

// A group's lines, from the target that ends the line before them. The last has no end if it awaits a target too.
struct GroupLines {
    std::string text;
    std::vector<Margin::Line> lines;
    bool follows_branch = false;
    bool awaits_target = false;
};

class BlockFormatter {
public:
    BlockFormatter(const ListingOptions& options, const Style& style)
        : options_(options), style_(style), quoter_(options.sources) {}

    BlockLines format(const decode::Block& block) {
        BlockLines lines;
        const disasm::Image& image = *block.start.binary->image;
        std::vector<ShownInstruction> instructions;
        if (options_.disassemble || options_.source) {
            instructions = show_instructions(disassembler_, image, block.isa, block.start.address, block.end());
        }
        for (const ShownInstruction& instruction : instructions) {
            if (options_.source) add_quote(image, instruction.address, lines);
            if (options_.disassemble) add_line(block, instruction.address, instruction.text, lines);
        }
        if (lines.margins.empty()) add_line(block, block.start.address, summary(block), lines);
        lines.text.pop_back();

        if (block.condition_failed) lines.ending[0] = style_.faint("  condition failed");
        if (!block.last.is_branch()) return lines;
        lines.ending = {style_.faint("  not taken"), style_.taken("  taken")};
        const bool names_target = options_.disassemble && block.target.binary == block.start.binary;
        if (block.has_fixed_target() && !names_target) lines.ending[1] += target(block.target);
        return lines;
    }

    std::string target(const decode::Location& to) const { return " -> " + style_.name(place_name(to)); }

private:
    static std::string summary(const decode::Block& block) {
        constexpr std::array<std::string_view, 5> kinds{"", "jump", "call", "return", "exception return"};
        std::string text = fmt::format("{:>3} instruction{}", block.instructions, block.instructions == 1 ? "" : "s");
        if (!block.last.is_branch()) return text;
        const bool is_plain_branch = block.last.conditional && block.last.flow == disasm::Flow::jump;
        return fmt::format("{:<16}  {}", text,
                           is_plain_branch ? "branch" : kinds[static_cast<size_t>(block.last.flow)]);
    }

    void add_line(const decode::Block& block, uint64_t address, std::string_view text, BlockLines& lines) {
        const decode::Binary& binary = *block.start.binary;
        lines.margins.push_back(lines.text.size());
        lines.text +=
            fmt::format("{:{}}  {:<12} {:>8x}  {}  {}\n", "", Margin::size, printable(file_name(binary.path)), address,
                        style_.name(fmt::format("{:<24}", namer_.symbol_and_offset(*binary.image, address))), text);
    }

    void add_quote(const disasm::Image& image, uint64_t address, BlockLines& lines) {
        const std::optional<disasm::SourceLine> line = image.line_at(address);
        if (!line || same_line(*line, lines.last_line)) return;
        const std::string quote =
            fmt::format("{:{}}  {}\n", "", Margin::size, style_.source(quoter_.quote(*line, image)));
        if (lines.text.empty() && lines.first_quote.empty()) {
            lines.first_quote = quote;
            lines.first_line = *line;
        } else {
            lines.text += quote;
        }
        lines.last_line = *line;
    }

    const ListingOptions& options_;
    Style style_;
    disasm::Disassembler disassembler_;
    SymbolNamer namer_;
    SourceQuoter quoter_;
};

class Listing final : public analysis::SelectionListener {
public:
    Listing(const tracefile::Trace& trace, const ListingOptions& options, Output& out)
        : trace_(trace),
          out_(out),
          style_(out.wants_colour()),
          formatter_(options, style_),
          quotes_source_(options.source) {}

    void on_shown(bool shown) override {
        shown_ = shown;
        margin_is_stale_ = true;
        if (!shown) end_line();
    }
    bool needs_hidden_runs() const override { return false; }
    void on_hidden_runs(uint64_t executed) override { executed_ = executed; }

    void on_context(const decode::Context& context) override {
        const tracefile::Source& source = trace_.sources[context.source];
        const bool has_thread = context.thread->tid >= 0;
        executed_ = context.executed;
        thread_ = has_thread   ? std::to_string(context.thread->tid)
                  : source.cpu ? fmt::format("cpu{}", *source.cpu)
                               : fmt::format("{:#x}", source.trace_id);
        context_ = analysis::thread_label(trace_, context);
        if (context.thread->tid > 0) context_ += " on " + analysis::source_name(source);
        if (context.exception_level != 0) context_ += fmt::format(", EL{}", context.exception_level);
        margin_is_stale_ = true;
    }

    void on_run(const decode::Block& block, bool taken) override {
        const uint64_t number = executed_ + 1;
        executed_ += block.instructions;
        if (awaits_target_ || has_notes_due()) [[unlikely]] {
            prepare_for_run(number);
        }
        const BlockLines& lines = lines_of(block);
        if (!lines.first_quote.empty() && !same_line(lines.first_line, last_line_)) page_ += lines.first_quote;
        last_line_ = lines.last_line;
        const size_t start = page_.size();
        page_ += lines.text;
        const uint64_t step = lines.margins.size() == 1 ? block.instructions : 1;
        for (const uint32_t offset : lines.margins) {
            margin_.copy_to(&page_[start + offset]);
            margin_.add(step);
        }
        if (executed_ >= Margin::too_long) [[unlikely]]
            add_leading_digits(lines, start, number, step);
        page_ += lines.ending[taken ? 1 : 0];
        follows_run_ = true;
        awaits_target_ = taken && !block.has_fixed_target();
        if (!awaits_target_) page_ += '\n';
        if (page_.size() >= page_size) write_page();
    }

    // A frequent group is one copy, where its runs would be several short ones of lengths that are hard to predict.
    void on_groups(const decode::GroupedRuns& groups) override {
        if (quotes_source_ || executed_ + groups.instructions >= Margin::too_long)
            return PathListener::on_groups(groups);
        if (groups_.size() < groups.table.size()) groups_.resize(groups.table.size());
        for (const uint32_t id : groups.ids) {
            const decode::RunGroup& group = groups.table[id];
            const GroupLines* const lines = lines_of(group, groups_[id]);
            if (lines != nullptr && lines->follows_branch == awaits_target_ && !has_notes_due() && held_notes_.empty())
                [[likely]] {
                write_group(*lines);
                executed_ += group.instructions;
            } else {
                PathListener::on_groups({{&id, 1}, groups.table, group.instructions});
            }
        }
    }

    void on_target(const decode::Block& /*from*/, const decode::Location& to) override {
        if (!awaits_target_) return;
        page_ += text_of_target(to);
        end_line();
    }

    void on_exception(const decode::Exception& exception) override {
        if (!shown_) return;
        const std::string resume =
            exception.has_return ? ", to return to " + place_name(exception.preferred_return) : "";
        note(style_.event(fmt::format("-- exception: {}{}", exception.name, resume)));
        follows_run_ = false;
    }

    void on_trace_on() override { restarted_ = shown_ && follows_run_; }

    void on_timestamp(uint64_t ticks) override {
        constexpr uint64_t second = 1'000'000'000;
        if (!shown_) return;
        const uint64_t time = trace_.clock ? trace_.clock->nanoseconds(ticks) : 0;
        note(style_.faint(trace_.clock ? fmt::format("-- time: {}.{:09} s", time / second, time % second)
                                       : fmt::format("-- time: {} ticks", ticks)));
    }

    void on_cycles(uint32_t elapsed, const decode::Block* /*last_run*/) override {
        if (!shown_) return;
        if (gap_count_ != 0) write_folded_notes();
        announce_context();
        cycles_ += elapsed;
    }

    void on_gap(const decode::Gap& gap) override {
        if (!shown_) return;
        if (gap_count_ != 0 && gap != gap_) write_folded_notes();
        announce_context();
        if (gap_count_++ == 0) gap_ = gap;
        follows_run_ = restarted_ = false;
    }

    void finish() {
        write_folded_notes();
        end_line();
        write_page();
    }

private:
    static constexpr size_t page_size = 2 * Output::flush_size;

    struct KnownGroup {
        uint32_t runs = 0;  // until it has its lines
        std::unique_ptr<GroupLines> lines;
    };

    bool has_notes_due() const { return margin_is_stale_ || gap_count_ != 0 || cycles_ != 0 || restarted_; }

    const BlockLines& lines_of(const decode::Block& block) {
        return blocks_.get(block, [&] { return formatter_.format(block); });
    }

    const std::string& text_of_target(const decode::Location& to) {
        auto& [known, text] = targets_[{to.runtime_address() | 1}];
        if (text.empty() || known.binary != to.binary || known.address != to.address) text = formatter_.target(to);
        known = to;
        return text;
    }

    // Null for a rare group, and once the texts would be too many to be of use in the processor's caches.
    const GroupLines* lines_of(const decode::RunGroup& group, KnownGroup& known) {
        constexpr size_t frequent = 32, most_bytes = 8 << 20;
        if (known.lines || ++known.runs < frequent || group_bytes_ >= most_bytes) return known.lines.get();
        known.lines = std::make_unique<GroupLines>();
        auto& [text, lines, follows_branch, awaits_target] = *known.lines;
        follows_branch = group.branched_from != nullptr;
        if (follows_branch) text = text_of_target(group.blocks[0]->start) + '\n';
        for (uint32_t index = 0; index < group.size; ++index) {
            const decode::Run run = group[index];
            const BlockLines& block = lines_of(*run.block);
            const uint32_t step = block.margins.size() == 1 ? run.block->instructions : 1;
            for (const uint32_t offset : block.margins)
                lines.push_back({static_cast<uint32_t>(text.size() + offset), step});
            awaits_target = run.taken && !run.block->has_fixed_target();
            text.append(block.text).append(block.ending[run.taken ? 1 : 0]).append(awaits_target ? "" : "\n");
        }
        group_bytes_ += text.size();
        return known.lines.get();
    }

    void write_group(const GroupLines& group) {
        const size_t start = page_.size();
        page_ += group.text;
        margin_.fill_in(page_.data() + start, group.lines);
        follows_run_ = true;
        awaits_target_ = group.awaits_target;
        if (page_.size() >= page_size) write_page();
    }

    void write_page() {
        out_.write(page_);
        page_.clear();
    }

    // The run's lines start at `start` in the page, and the first has that number.
    void add_leading_digits(const BlockLines& lines, size_t start, uint64_t number, uint64_t step) {
        for (size_t line = lines.margins.size(); line-- > 0;) {
            const uint64_t leading = (number + line * step) / Margin::too_long;
            if (leading != 0) page_.insert(start + lines.margins[line], std::to_string(leading));
        }
    }

    void prepare_for_run(uint64_t number) {
        write_folded_notes();
        end_line();
        announce_context();
        if (std::exchange(restarted_, false) && follows_run_) write_note(style_.event("-- tracing stops and restarts"));
        if (std::exchange(margin_is_stale_, false)) margin_.reset(number, thread_);
    }

    void announce_context() {
        if (context_ == announced_) return;
        write_folded_notes();
        announced_ = context_;
        write_note(style_.heading("== " + context_));
        follows_run_ = false;
    }

    void note(const std::string& text) {
        write_folded_notes();
        announce_context();
        write_note(text);
    }

    void write_folded_notes() {
        if (cycles_ != 0) write_note(style_.faint("-- " + counted(std::exchange(cycles_, 0), "cycle")));
        if (gap_count_ == 0) return;
        const std::string times = gap_count_ == 1 ? "" : fmt::format(" ({} times)", with_commas(gap_count_));
        write_note(style_.problem(fmt::format("-- gap: {}{}", gap_name(gap_), times)));
        gap_count_ = 0;
    }

    void write_note(const std::string& text) {
        if (held_notes_.size() >= page_size) end_line();
        (awaits_target_ ? held_notes_ : page_).append(text).append("\n");
        if (page_.size() >= page_size) write_page();
    }

    void end_line() {
        if (!std::exchange(awaits_target_, false)) return;
        page_ += '\n';
        if (!held_notes_.empty()) page_ += std::exchange(held_notes_, "");
    }

    const tracefile::Trace& trace_;
    Output& out_;
    Style style_;
    BlockFormatter formatter_;
    bool quotes_source_;  // which depends on the run before
    analysis::BlockCache<BlockLines> blocks_;
    std::vector<KnownGroup> groups_;
    size_t group_bytes_ = 0;
    FlatMap<WordKey, std::pair<decode::Location, std::string>> targets_;  // the last at each address at run time
    uint64_t executed_ = 0;
    Margin margin_;
    std::string thread_;
    std::string context_;
    std::string announced_;
    std::string page_;        // lines on their way out, whose margins are filled in here
    std::string held_notes_;  // those that came while a line awaits its branch's target
    bool awaits_target_ = false;
    disasm::SourceLine last_line_;
    decode::Gap gap_{};  // equal gaps in a row are written once
    uint64_t gap_count_ = 0;
    uint64_t cycles_ = 0;  // cycle counts in a row are written as their sum
    bool shown_ = true;
    bool margin_is_stale_ = true;
    bool follows_run_ = false;
    bool restarted_ = false;
};

}  // namespace

void write_listing(const tracefile::Trace& trace, const analysis::SelectedWalk& walk, const ListingOptions& options,
                   Output& out) {
    Listing listing(trace, options, out);
    walk(listing);
    listing.finish();
}

}  // namespace cstrace::report
