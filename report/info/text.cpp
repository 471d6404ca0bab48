#include <algorithm>
#include <cctype>
#include <set>

#include "analysis/input/gap_summary.h"
#include "base/style.h"
#include "base/text.h"
#include "report/info/info.h"
#include "report/text/columns.h"
#include "tracefile/unit_names.h"

namespace cstrace::report {
namespace {

// The JSON form has every row.
constexpr size_t most_info_rows = 20;

template <typename Row>
std::span<const Row> first_info_rows(const std::vector<Row>& rows) {
    return std::span(rows).first(std::min(rows.size(), most_info_rows));
}

std::string what_was_traced(const tracefile::Origin& origin) {
    std::string text = origin.traces_kernel ? "with the kernel" : "without the kernel";
    if (origin.kernel_el && !origin.emulated) text += fmt::format(", which ran at EL{}", *origin.kernel_el);
    return origin.filtered ? text + "; through an address filter" : text;
}

void write_origin(const analysis::TraceInfo& info, Output& out) {
    const auto line = [&out](std::string name, const std::string& value) {
        if (name.empty() || value.empty()) return;
        name[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(name[0])));
        out.print("{:<13} {}\n", printable(name), printable(value));
    };
    const tracefile::Origin& origin = info.origin;
    line("trace", info.path);
    line("container", origin.container);
    line("recorder", origin.recorder + (origin.emulated ? " (emulated: no Arm hardware ran this)" : ""));
    line("command", join(origin.command_line, " "));
    if (!origin.recorder.empty()) line("traced", what_was_traced(origin));
    for (const auto& [name, value] : origin.facts) line(name, value);
}

void write_sources(const analysis::TraceInfo& info, Output& out) {
    Columns table({"instructions", "CPU", "trace ID", "protocol", "buffer"}, 2);
    for (const auto& [unit, instructions] : info.sources) {
        table.add({with_commas(instructions), unit.cpu ? std::to_string(*unit.cpu) : "",
                   fmt::format("{:#04x}", unit.trace_id), std::string(tracefile::name_of(unit.protocol)),
                   printable(unit.sink)});
    }
    table.write(out, "Sources");
}

void write_info_threads(const analysis::TraceInfo& info, Output& out) {
    Columns table({"instructions", "pid", "tid", "name"}, 3);
    const auto id_text = [](int32_t id) { return id < 0 ? "?" : std::to_string(id); };
    if (std::ranges::all_of(info.threads, [](const decode::ThreadCount& thread) { return thread.tid < 0; })) return;
    for (const decode::ThreadCount& thread : first_info_rows(info.threads)) {
        table.add({with_commas(thread.instructions), id_text(thread.pid), id_text(thread.tid), printable(thread.comm)});
    }
    table.write(out, "Threads", info.threads.size());
}

void write_found_binaries(const analysis::TraceInfo& info, Output& out) {
    Columns found({"instructions", "has", "binary", "read from"}, 1);
    for (const analysis::TraceInfo::FoundBinary& binary : first_info_rows(info.found)) {
        const std::string from = binary.file.empty() ? "the trace" : binary.file == binary.path ? "" : binary.file;
        found.add({with_commas(binary.instructions),
                   binary.has_lines     ? "lines"
                   : binary.has_symbols ? "symbols"
                                        : "code only",
                   printable(binary.path), printable(from)});
    }
    found.write(out, "Binaries found", info.found.size());
}

void write_account(const analysis::TraceInfo& info, Output& out) {
    const decode::ByteAccount& account = info.account;
    Columns table({"bytes", "share", "are"}, 2);
    const auto row = [&](uint64_t bytes, const std::string& what) {
        if (bytes > 0) table.add({with_commas(bytes), share_text(bytes, info.file_bytes), what});
    };
    row(info.file_bytes - account.bytes, "headers and side-band records");
    table.add({with_commas(account.bytes), share_text(account.bytes, info.file_bytes),
               "trace, in " + counted(info.fragments, "fragment")});
    row(account.framing, "  frame IDs, sync words and padding");
    row(account.other_sources, "  from STM, ITM or other trace IDs");
    row(account.unsynchronised, "  before a synchronisation point");
    row(account.block_engine, "  packets, read by the block engine");
    row(account.opencsd, "  packets, read by OpenCSD");
    table.write(out, fmt::format("From {} to {}", counted(info.file_bytes, "byte"),
                                 counted(account.instructions, "instruction")));
}

void write_info_gaps(const analysis::TraceInfo& info, Output& out) {
    Columns missing({"gaps", "binary", "why"}, 1);
    std::set<std::pair<std::string, std::string>> listed;
    for (const analysis::TraceInfo::MissingBinary& binary : info.missing) {
        missing.add({with_commas(binary.gaps), printable(binary.path), printable(binary.problem)});
        listed.emplace(binary.path, binary.problem);
    }
    missing.write(out, "Binaries missing");

    Columns others({"gaps", "cause", "of", "why"}, 1);
    std::set<decode::GapCause> causes;
    for (const auto& [gap, count] : info.gaps) {
        causes.insert(gap.cause);
        if (listed.contains({gap.detail, gap.explanation})) continue;
        others.add(
            {with_commas(count), std::string(name_of(gap.cause)), printable(gap.detail), printable(gap.explanation)});
    }
    others.write(out, listed.empty() ? "Gaps" : "Other gaps");

    Columns remedies({"for", "do this"}, 0);
    for (const decode::GapCause cause : causes)
        remedies.add({std::string(name_of(cause)), std::string(analysis::remedy_for_gaps(cause, info.gaps))});
    remedies.write(out, "Remedies");
}

}  // namespace

void write_info_text(const analysis::TraceInfo& info, Output& out) {
    write_origin(info, out);
    write_sources(info, out);
    write_info_threads(info, out);
    write_found_binaries(info, out);
    write_account(info, out);
    write_info_gaps(info, out);
    const Style style(out.wants_colour());
    if (!info.why_empty.empty()) {
        out.print("\n{} {}.\n", style.problem("Nothing could be decoded:"), printable(info.why_empty));
    } else {
        out.print("\n{}\n", info.complete() ? "The trace is complete." : style.problem("The trace is not complete."));
    }
}

}  // namespace cstrace::report
