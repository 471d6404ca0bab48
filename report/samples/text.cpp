#include <algorithm>

#include "analysis/names.h"
#include "analysis/samples/sample_tables.h"
#include "base/error.h"
#include "base/style.h"
#include "base/text.h"
#include "report/samples/formats.h"
#include "report/text/code_text.h"
#include "report/text/columns.h"
#include "report/text/source_quoter.h"

namespace cstrace::report {
namespace {

using Weights = std::vector<decode::SampleWeight>;

// A table that starts with the samples and the share of each event.
class EventColumns {
public:
    EventColumns(const decode::SampleProfile& profile, Weights totals, const std::vector<std::string>& headings)
        : totals_(std::move(totals)), table_(all_headings(profile, headings), 2 * totals_.size()) {}

    // With no `weights`, those cells are blank.
    void add(const Weights& weights, const std::vector<std::string>& rest) {
        std::vector<std::string> cells(2 * totals_.size());
        for (size_t event = 0; event < weights.size(); ++event) {
            cells[2 * event] = with_commas(weights[event].samples);
            cells[2 * event + 1] = share_text(weights[event].events, totals_[event].events);
        }
        cells.insert(cells.end(), rest.begin(), rest.end());
        table_.add(std::move(cells));
    }
    const Columns& table() const { return table_; }

private:
    static std::vector<std::string> all_headings(const decode::SampleProfile& profile, std::vector<std::string> rest) {
        std::vector<std::string> headings;
        for (const std::string& event : profile.samples.events)
            headings.insert(headings.end(), {printable(event), "share"});
        headings.insert(headings.end(), rest.begin(), rest.end());
        return headings;
    }

    Weights totals_;
    Columns table_;
};

void write_samples_heading(const decode::SampleProfile& profile, Output& out) {
    const Style style(out.wants_colour());
    const tracefile::Samples& samples = profile.samples;
    const Weights totals = profile.totals();
    std::vector<std::string> parts;
    for (size_t event = 0; event < totals.size(); ++event) {
        parts.push_back(counted(totals[event].samples, "sample") + " of " + printable(samples.events[event]));
    }
    out.print("{}; {}\nThese are samples, not trace, so each share is an estimate.\n", style.heading(join(parts, ", ")),
              samples.lost == 0 ? "none was lost" : style.problem(with_commas(samples.lost) + " lost"));
    if (samples.throttled)
        out.write("They came too fast, so the kernel paused sampling at times; use a longer period.\n");
}

// The rows that are heaviest in any event, so that one event's hot spots do not hide another's.
std::vector<analysis::SampleRow> top_sample_rows(const std::vector<analysis::SampleRow>& rows, const Weights& totals,
                                                 size_t top) {
    std::vector<const analysis::SampleRow*> kept;
    std::ranges::transform(rows, std::back_inserter(kept), [](const analysis::SampleRow& row) { return &row; });
    keep_heaviest(kept, top, [&](const analysis::SampleRow* row) {
        double largest = 0;
        for (size_t event = 0; event < totals.size(); ++event) {
            const auto all = static_cast<double>(std::max<uint64_t>(totals[event].events, 1));
            largest = std::max(largest, std::min(static_cast<double>(row->weights[event].events) / all, 1.0));
        }
        return static_cast<uint64_t>(largest * 1e15);
    });
    std::ranges::sort(kept);
    std::vector<analysis::SampleRow> chosen;
    std::ranges::transform(kept, std::back_inserter(chosen), [](const analysis::SampleRow* row) { return *row; });
    return chosen;
}

struct SampledFunction {
    const decode::Binary* binary = nullptr;
    const disasm::Symbol* symbol = nullptr;
    std::map<uint64_t, Weights> by_address;
};

// Every instruction where they can be disassembled, and otherwise only the addresses that have samples.
std::vector<ShownInstruction> lines_to_annotate(const SampledFunction& function) {
    const disasm::Image& image = *function.binary->image;
    const disasm::Symbol& symbol = *function.symbol;
    std::map<uint64_t, std::string> lines;
    if (image.is_arm()) {
        disasm::Isa isa = disasm::Isa::a64;
        for (const disasm::CodeMark& mark : image.marks()) {
            if (mark.address <= symbol.address) isa = mark.isa.value_or(isa);
        }
        disasm::Disassembler disassembler;
        for (ShownInstruction& line :
             show_instructions(disassembler, image, isa, symbol.address, symbol.address + symbol.size)) {
            lines[line.address] = std::move(line.text);
        }
    }
    for (const auto& [address, weights] : function.by_address) lines.try_emplace(address);
    std::vector<ShownInstruction> shown;
    shown.reserve(lines.size());
    for (auto& [address, text] : lines) shown.push_back({address, std::move(text)});
    return shown;
}

void annotate_sampled_function(const decode::SampleProfile& profile, const SampledFunction& function,
                               SourceQuoter& sources, Output& out) {
    Weights totals(profile.samples.events.size());
    for (const auto& [address, weights] : function.by_address) {
        for (size_t event = 0; event < totals.size(); ++event) totals[event] += weights[event];
    }
    EventColumns columns(profile, totals, {"address", "instruction", "source"});
    std::optional<disasm::SourceLine> last;
    for (const auto& [address, text] : lines_to_annotate(function)) {
        const std::optional<disasm::SourceLine> line = function.binary->image->line_at(address);
        const bool is_new = line && !(last && same_line(*line, *last));
        const auto sampled = function.by_address.find(address);
        columns.add(sampled != function.by_address.end() ? sampled->second : Weights(),
                    {fmt::format("{:#x}", address), text, is_new ? sources.quote(*line, *function.binary->image) : ""});
        last = line;
    }
    columns.table().write(out, fmt::format("{} in {}", printable(disasm::demangle(function.symbol->name)),
                                           printable(function.binary->path)));
}

}  // namespace

void write_samples_text(const decode::SampleProfile& profile, size_t top, Output& out) {
    write_samples_heading(profile, out);
    const analysis::SampleTables tables = analysis::tabulate_samples(profile);
    const Weights totals = profile.totals();

    EventColumns processes(profile, totals, {"pid", "name"});
    for (const analysis::SampleRow& row : top_sample_rows(tables.processes, totals, top)) {
        processes.add(row.weights, {std::to_string(row.pid), printable(row.name)});
    }
    processes.table().write(out, "Processes", tables.processes.size());

    EventColumns binaries(profile, totals, {"binary"});
    for (const analysis::SampleRow& row : top_sample_rows(tables.binaries, totals, top)) {
        binaries.add(row.weights, {printable(row.binary)});
    }
    binaries.table().write(out, "Binaries", tables.binaries.size());

    EventColumns functions(profile, totals, {"binary", "function"});
    for (const analysis::SampleRow& row : top_sample_rows(tables.functions, totals, top)) {
        functions.add(row.weights, {printable(file_name(row.binary)),
                                    row.name.empty() ? "[no symbol]" : analysis::brief_name(row.name)});
    }
    functions.table().write(out, "Functions", tables.functions.size());
}

void write_samples_annotated(const decode::SampleProfile& profile, const std::string& function,
                             const std::vector<std::string>& source_roots, Output& out) {
    std::map<std::pair<std::string_view, uint64_t>, SampledFunction> sampled;
    for (const decode::SampledStack& stack : profile.stacks) {
        const decode::Location& location = stack.frames.front();
        const disasm::Symbol* symbol = analysis::symbol_of(location);
        if (symbol == nullptr) continue;
        auto& by_address =
            sampled.try_emplace({location.binary->path, symbol->address}, SampledFunction{location.binary, symbol})
                .first->second.by_address;
        by_address.try_emplace(location.address, profile.samples.events.size()).first->second[stack.event] +=
            stack.weight;
    }
    std::vector<std::string> names;
    std::erase_if(sampled, [&](const auto& entry) {
        return !analysis::names_function(function, names.emplace_back(disasm::demangle(entry.second.symbol->name)));
    });
    if (sampled.empty()) fail("no sample fell in a function called {}{}", function, suggestion(function, names));

    write_samples_heading(profile, out);
    SourceQuoter sources({source_roots});
    for (const auto& [key, found] : sampled) annotate_sampled_function(profile, found, sources, out);
}

}  // namespace cstrace::report
