#include "report/coverage/page/html_data.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>

#include "analysis/review/test_lines.h"
#include "base/json.h"
#include "disasm/instructions.h"
#include "report/coverage/words.h"

namespace cstrace::report {
namespace {

// With no "<", nothing in the string can end the script element that holds it.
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

std::string script_numbers(const std::vector<uint32_t>& numbers) {
    return script_array(numbers, [](uint32_t number) { return std::to_string(number); });
}

// Two items of an array: the count, and the cause if that is unmeasured.
std::string hits_data(const analysis::Hits& hits) {
    return fmt::format(R"("{}","{}")", hits.count, hits.unmeasured() ? words_for(hits.cause).name : "");
}

std::string decision_data(const analysis::Decision& decision, bool is_cleanup) {
    constexpr std::array kinds{"branch", "condition", "switch"};
    const auto copy = [](const analysis::DecisionCopy& one) {
        return fmt::format(R"([{},"{:x}"])", one.binary, one.address);
    };
    const auto outcome = [](const analysis::Outcome& one) {
        return fmt::format("[{},{},{:d}]", hits_data(one.hits), one.next_line, one.lost);
    };
    return fmt::format(R"(["{}",{:d},{},{}])", kinds.at(static_cast<size_t>(decision.kind)), is_cleanup,
                       script_array(decision.copies, copy), script_array(decision.outcomes, outcome));
}

// The fields of each array are named where file.js and details.js unpack it.
class FileData {
public:
    FileData(const analysis::Coverage& coverage, disasm::Disassembler& disassembler)
        : coverage_(coverage), disassembler_(disassembler) {}

    std::string of_file(const analysis::FileCoverage& file, const std::vector<uint32_t>& changed) {
        const auto function = [](const analysis::FunctionCoverage& one) {
            return fmt::format("[{},{},{}]", script_string(disasm::demangle(one.name)), one.line, hits_data(one.calls));
        };
        lists_tests_ = coverage_.tests.has_value();
        for (const analysis::LineCoverage& line : file.lines) add_line(line, false);
        for (const analysis::LineCoverage& line : file.cleanup_lines) add_line(line, true);
        return finish(fmt::format(R"("text":{},"functions":{},"excluded":{},"changed":{})",
                                  script_array(file.text, script_string), script_array(file.functions, function),
                                  script_numbers(file.excluded_lines), script_numbers(changed)));
    }

    // Shown as a file with one line for each function.
    std::string of_binary(const analysis::CoveredBinary& binary) {
        const auto name = [](const analysis::BareFunction& one) {
            return script_string(fmt::format("{:#x}  {}", one.code.start,
                                             one.name.empty() ? "(no symbol)" : disasm::demangle(one.name)));
        };
        uint32_t number = 0;
        for (const analysis::BareFunction& function : binary.functions) {
            add_line({.number = ++number,
                      .hits = {std::max<uint64_t>(function.calls, function.ran ? 1 : 0)},
                      .decisions = function.decisions,
                      .code = {function.code}},
                     false);
        }
        return finish(fmt::format(R"("bare":true,"text":{},"functions":[],"excluded":[],"changed":[])",
                                  script_array(binary.functions, name)));
    }

private:
    std::string finish(const std::string& fields) const {
        return fmt::format(R"({{{},"lines":{},"symbols":{},"testSets":{}}})", fields,
                           script_array(lines_, std::identity()), script_array(symbols_, script_string),
                           script_array(test_sets_, std::identity()));
    }

    void add_line(const analysis::LineCoverage& line, bool is_cleanup) {
        std::vector<std::string> decisions;
        for (const analysis::Decision& decision : line.decisions)
            decisions.push_back(decision_data(decision, is_cleanup));
        for (const analysis::Decision& decision : line.cleanup) decisions.push_back(decision_data(decision, true));
        const std::string tests = lists_tests_ && !is_cleanup ? std::to_string(test_set_index(line.tests)) : "null";
        lines_.push_back(fmt::format("[{},{},{:d},{},{},{}]", line.number, hits_data(line.hits), is_cleanup,
                                     script_array(decisions, std::identity()), code_data(line.code), tests));
    }

    // Neighbouring lines mostly have the same tests, so each set is written once for a file.
    size_t test_set_index(const std::vector<uint32_t>& tests) {
        const auto [entry, is_new] = test_set_indices_.try_emplace(tests, test_sets_.size());
        if (is_new) test_sets_.push_back(script_numbers(tests));
        return entry->second;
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

    const analysis::Coverage& coverage_;
    disasm::Disassembler& disassembler_;
    bool lists_tests_ = false;
    std::vector<std::string> lines_;
    std::vector<std::string> symbols_;
    std::map<const disasm::Symbol*, size_t> symbol_indices_;
    std::vector<std::string> test_sets_;
    std::map<std::vector<uint32_t>, size_t> test_set_indices_;
};

// Each test's name, lines and unique lines, and the first few runs of those as [row, first, last].
std::string tests_data(const analysis::Coverage& coverage, const analysis::Coverage& whole) {
    constexpr size_t most_runs = 13;  // one more than the page lists, so that it knows of more
    if (!coverage.tests) return "[]";
    const auto unique_lines = analysis::unique_lines_by_test(coverage);
    return script_array(*coverage.tests, [&](const analysis::TestCoverage& test) {
        std::vector<std::string> runs;
        for (const analysis::LinesInFile& lines : unique_lines[&test - coverage.tests->data()]) {
            for (const analysis::LineRun& run : lines.runs) {
                if (runs.size() < most_runs)
                    runs.push_back(
                        fmt::format("[{},{},{}]", page_row_of(whole, lines.file->name), run.first, run.last));
            }
        }
        return fmt::format("[{},{},{},{}]", script_string(test.name), test.lines, test.unique_lines,
                           script_array(runs, std::identity()));
    });
}

std::string report_data(const analysis::Coverage& coverage, const analysis::Coverage& whole) {
    std::string causes;
    for (const analysis::UnmeasuredTotal& total : analysis::unmeasured_totals(whole)) {
        const CauseWords words = words_for(total.cause);
        causes += fmt::format(R"({}"{}":[{},{}])", causes.empty() ? "" : ",", words.name, script_string(words.phrase),
                              script_string(words.remedy));
    }
    return fmt::format(R"({{"causes":{{{}}},"tests":{{"all":{},"change":{}}}}})", causes, tests_data(whole, whole),
                       coverage.change ? tests_data(coverage, whole) : "[]");
}

// For the search: each function's name, row, line and hits.
std::string functions_data(const analysis::Coverage& whole) {
    std::vector<std::string> functions;
    size_t row = 0;
    const auto add = [&](std::string_view name, size_t line, const analysis::Hits& hits) {
        functions.push_back(
            fmt::format("[{},{},{},{}]", script_string(disasm::demangle(name)), row, line, hits_data(hits)));
    };
    for (const analysis::FileCoverage& file : whole.files) {
        for (const analysis::FunctionCoverage& function : file.functions)
            add(function.name, function.line, function.calls);
        ++row;
    }
    for (const analysis::CoveredBinary& binary : whole.binaries) {
        if (binary.has_lines) continue;
        for (size_t i = 0; i < binary.functions.size(); ++i)
            add(binary.functions[i].name, i + 1, {binary.functions[i].ran ? 1U : 0U});
        ++row;
    }
    return script_array(functions, std::identity());
}

}  // namespace

size_t page_row_of(const analysis::Coverage& whole, const std::string& name) {
    return std::ranges::lower_bound(whole.files, name, {}, &analysis::FileCoverage::name) - whole.files.begin();
}

void write_page_data(const analysis::Coverage& coverage, Output& out) {
    const analysis::Coverage& whole = coverage.whole();
    const auto write_block = [&out](const auto& name, const std::string& json) {
        out.print("<script type=\"application/json\" id=\"data-{}\">{}</script>\n", name, json);
    };
    write_block("report", report_data(coverage, whole));
    write_block("functions", functions_data(whole));
    disasm::Disassembler disassembler;
    size_t row = 0;
    for (const analysis::FileCoverage& file : whole.files) {
        const bool is_changed = coverage.change && coverage.change->lines.contains(file.name);
        write_block(row++,
                    FileData(whole, disassembler)
                        .of_file(file, is_changed ? coverage.change->lines.at(file.name) : std::vector<uint32_t>()));
    }
    for (const analysis::CoveredBinary& binary : whole.binaries) {
        if (!binary.has_lines) write_block(row++, FileData(whole, disassembler).of_binary(binary));
    }
}

}  // namespace cstrace::report
