// One page with everything in it. The summary is plain HTML; each file is a block of JSON that html/coverage.js reads
// only when that file is opened, which keeps a report of thousands of files quick.
#include <algorithm>
#include <kainjow/mustache.hpp>
#include <map>
#include <utility>

#include "base/json.h"
#include "base/text.h"
#include "disasm/branch_names.h"
#include "disasm/instructions.h"
#include "report/coverage/formats.h"
#include "report/coverage/words.h"
#include "report/coverage_page.h"

namespace cstrace::report {
namespace {

namespace mustache = kainjow::mustache;

// With no "<", nothing in it can end the script element that holds it.
std::string script_string(std::string_view text) {
    std::string safe;
    for (const char c : json_string(text)) safe += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
    return safe;
}

template <typename Items, typename Spell>
std::string script_array(const Items& items, Spell spell) {
    std::string text = "[";
    for (const auto& item : items) text.append(text.size() > 1 ? "," : "").append(spell(item));
    return text + ']';
}

// The fields of each array are named where html/coverage.js unpacks it. Counts are strings, as they may pass 2^53.
class PageData {
public:
    explicit PageData(const analysis::Coverage& coverage) : coverage_(coverage) {}

    std::string of_file(const analysis::FileCoverage& file) {
        const auto function = [](const analysis::FunctionCoverage& one) {
            return fmt::format(R"([{},{},"{}"])", script_string(disasm::demangle(one.name)), one.line, one.calls.count);
        };
        const auto line = [&](const analysis::LineCoverage& one) {
            return line_data(one.number, one.hits.count, one.decisions, one.code);
        };
        return finish(
            fmt::format(R"("text":{},"functions":{},"excluded":{},"lines":{})", script_array(file.text, script_string),
                        script_array(file.functions, function),
                        script_array(file.excluded_lines, [](uint32_t number) { return std::to_string(number); }),
                        script_array(file.lines, line)));
    }

    // Shown as a file with one line for each function.
    std::string of_binary(const analysis::CoveredBinary& binary) {
        const auto name = [](const analysis::BareFunction& one) {
            return script_string(fmt::format("{:#x}  {}", one.code.start,
                                             one.name.empty() ? "(no symbol)" : disasm::demangle(one.name)));
        };
        const auto line = [&](const analysis::BareFunction& one) {
            return line_data(&one - binary.functions.data() + 1, std::max<uint64_t>(one.calls, one.ran ? 1 : 0),
                             one.decisions, {one.code});
        };
        return finish(fmt::format(R"("bare":true,"text":{},"functions":[],"excluded":[],"lines":{})",
                                  script_array(binary.functions, name), script_array(binary.functions, line)));
    }

private:
    std::string finish(const std::string& fields) {
        const std::string names = script_array(std::exchange(symbols_, {}), script_string);
        symbol_indices_.clear();
        return fmt::format(R"({{{},"symbols":{}}})", fields, names);
    }

    // Long C++ names recur, so each is written once for a file.
    size_t symbol_index(uint32_t binary, uint64_t address) {
        const disasm::Symbol* symbol = coverage_.binaries[binary].image->symbol_at(address);
        const auto [entry, is_new] = symbol_indices_.try_emplace(symbol, symbols_.size());
        if (is_new) symbols_.push_back(symbol != nullptr ? disasm::demangle(symbol->name) : "");
        return entry->second;
    }

    std::string instruction_data(uint32_t binary, const disasm::Instruction& instruction) {
        const disasm::Image& image = *coverage_.binaries[binary].image;
        const disasm::InstructionText text =
            disassembler_.disassemble(instruction.isa, image.code_at(instruction.address), instruction.address);
        const disasm::Symbol* callee = text.target ? image.symbol_at(*text.target) : nullptr;
        const bool is_named = callee != nullptr && callee->address == *text.target;
        return fmt::format(R"([{},"{}",{}{}])", instruction.size,
                           coverage_.binaries[binary].counts.at(instruction.address), script_string(text.text()),
                           is_named ? fmt::format(",{}", symbol_index(binary, *text.target)) : "");
    }

    // One piece for each stretch of instructions with no data between them.
    std::string code_data(const std::vector<analysis::CodeSpan>& spans) {
        std::string pieces;
        for (const analysis::CodeSpan& span : spans) {
            uint64_t expected = 0;
            for (const disasm::Instruction& instruction :
                 disasm::instructions_in(*coverage_.binaries[span.binary].image, span.start, span.end)) {
                if (instruction.address != expected || pieces.empty()) {
                    pieces += fmt::format(R"({}[{},{},"{:x}")", pieces.empty() ? "" : "],", span.binary,
                                          symbol_index(span.binary, instruction.address), instruction.address);
                }
                pieces.append(",").append(instruction_data(span.binary, instruction));
                expected = instruction.end();
            }
        }
        return pieces.empty() ? "[]" : fmt::format("[{}]]", pieces);
    }

    std::string line_data(size_t number, uint64_t count, const std::vector<analysis::Decision>& decisions,
                          const std::vector<analysis::CodeSpan>& code) {
        std::vector<analysis::Decision> branches = decisions;
        std::erase_if(branches,
                      [](const analysis::Decision& one) { return one.kind != analysis::DecisionKind::branch; });
        const auto branch = [](const analysis::Decision& one) {
            const analysis::Outcome& taken = one.outcomes[analysis::Decision::taken];
            const analysis::Outcome& not_taken = one.outcomes[analysis::Decision::not_taken];
            return fmt::format(R"([{},"{:x}","{}","{}",{},{},{:d}])", one.copies.front().binary,
                               one.copies.front().address, taken.hits.count, not_taken.hits.count, taken.next_line,
                               not_taken.next_line, taken.lost || not_taken.lost);
        };
        return fmt::format(R"([{},"{}",{},{}])", number, count, script_array(branches, branch), code_data(code));
    }

    const analysis::Coverage& coverage_;
    disasm::Disassembler disassembler_;
    std::vector<std::string> symbols_;
    std::map<const disasm::Symbol*, size_t> symbol_indices_;
};

std::string page_text(std::string_view text) { return valid_utf8(printable(text)); }

mustache::list page_ratios(const analysis::CoverageTotals& totals) {
    mustache::list ratios;
    for (const auto& [title, ratio] :
         {std::pair("Lines", totals.lines), {"Functions", totals.functions}, {"Branches", totals.branches}}) {
        const uint64_t thousandths = ratio.total == 0 ? 0 : ratio.covered * 1000 / ratio.total;
        ratios.emplace_back(mustache::object{{"title", title},
                                             {"any", ratio.total != 0},
                                             {"percent", ratio.percent()},
                                             {"covered", with_commas(ratio.covered)},
                                             {"total", with_commas(ratio.total)},
                                             {"thousandths", std::to_string(thousandths)}});
    }
    return ratios;
}

mustache::object page_row(size_t index, std::string_view name, const analysis::CoverageTotals& totals) {
    const uint64_t missing = totals.branches.total - totals.branches.covered;
    return {{"index", std::to_string(index)},
            {"folder", page_text(name.substr(0, name.size() - file_name(name).size()))},
            {"name", page_text(file_name(name))},
            {"ratios", page_ratios(totals)},
            {"missing", std::to_string(missing)}};
}

mustache::data page_summary(const analysis::Coverage& coverage) {
    mustache::list rows;
    mustache::list binaries;
    mustache::list doubts;
    mustache::list lost;
    for (const analysis::FileCoverage& file : coverage.files)
        rows.emplace_back(page_row(rows.size(), file.name, file.totals));
    for (const analysis::CoveredBinary& binary : coverage.binaries) {
        if (!binary.has_lines) rows.emplace_back(page_row(rows.size(), binary.path, binary.totals));
        binaries.emplace_back(mustache::object{{"name", page_text(file_name(binary.path))},
                                               {"path", page_text(binary.path)},
                                               {"build_id", page_text(binary.build_id)}});
    }
    for (const std::string& doubt : coverage_doubts(coverage)) doubts.emplace_back(doubt);
    for (const MissingBranches& missing : missing_branches(coverage, analysis::MissKind::lost)) {
        lost.emplace_back(mustache::object{
            {"place", page_text(missing.place)}, {"what", missing.what}, {"context", page_text(missing.context)}});
    }
    const std::string& subject = coverage.binaries.size() == 1 ? coverage.binaries.front().path : coverage.root;
    return mustache::object{
        {"title", page_text(file_name(subject))},
        {"version", CSTRACE_VERSION},
        {"complete", coverage.complete()},
        {"emulated", coverage.emulated ? mustache::data(std::string(emulation_notice)) : mustache::data(false)},
        {"any_lost", !lost.empty()},
        {"lost", lost},
        {"doubts", doubts},
        {"totals", page_ratios(coverage.totals)},
        {"rows", rows},
        {"binaries", binaries},
        {"style", std::string(coverage_page::css)},
        {"script", std::string(coverage_page::js)}};
}

}  // namespace

void write_coverage_html(const analysis::Coverage& coverage, const CoverageLayout& /*layout*/, Output& out) {
    mustache::mustache page{std::string(coverage_page::html)};
    page.render(page_summary(coverage), [&](const std::string& text) { out.write(text); });

    // The template leaves the body open for these, which are too large to pass through it.
    PageData data(coverage);
    size_t index = 0;
    const auto write_data = [&](const std::string& json) {
        out.print("<script type=\"application/json\" id=\"data-{}\">{}</script>\n", index++, json);
    };
    for (const analysis::FileCoverage& file : coverage.files) write_data(data.of_file(file));
    for (const analysis::CoveredBinary& binary : coverage.binaries) {
        if (!binary.has_lines) write_data(data.of_binary(binary));
    }
    out.write("</body>\n</html>\n");
}

}  // namespace cstrace::report
