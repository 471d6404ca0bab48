#include "report/profile/text.h"

#include "analysis/names.h"
#include "base/style.h"
#include "base/text.h"
#include "report/text/columns.h"
#include "report/text/places.h"

namespace cstrace::report {
namespace {

template <typename Count>
struct InBinary {
    const decode::BinaryProfile* binary;
    const Count* count;
};

std::string short_path(const decode::BinaryProfile& binary) { return printable(file_name(binary.path)); }

void write_thread_table(const decode::Profile& profile, size_t top, Output& out) {
    if (profile.threads.size() < 2) return;
    std::vector<decode::ThreadCount> threads = profile.threads;
    const size_t total = keep_heaviest(threads, top, [](const auto& thread) { return thread.instructions; });
    Columns table({"instructions", "share", "pid", "tid", "name"}, 4);
    for (const decode::ThreadCount& thread : threads) {
        table.add({with_commas(thread.instructions), share_text(thread.instructions, profile.instructions),
                   std::to_string(thread.pid), std::to_string(thread.tid), printable(thread.comm)});
    }
    table.write(out, "Threads", total);
}

void write_binary_table(const decode::Profile& profile, size_t top, Output& out) {
    std::vector<const decode::BinaryProfile*> binaries;
    for (const decode::BinaryProfile& binary : profile.binaries) binaries.push_back(&binary);
    const size_t total = keep_heaviest(binaries, top, [](const auto* binary) { return binary->instructions; });
    Columns table({"instructions", "share", "taken branches", "binary", "build ID"}, 3);
    for (const decode::BinaryProfile* binary : binaries) {
        const bool has_namesake = std::ranges::count(profile.binaries, binary->path, &decode::BinaryProfile::path) > 1;
        uint64_t taken = 0;
        for (const decode::EdgeCount& edge : binary->edges) taken += edge.count;
        table.add({with_commas(binary->instructions), share_text(binary->instructions, profile.instructions),
                   with_commas(taken), printable(binary->path), has_namesake ? printable(binary->build_id) : ""});
    }
    table.write(out, "Binaries", total);
}

void write_function_table(const decode::Profile& profile, size_t top, Output& out) {
    std::vector<InBinary<decode::FunctionCount>> functions;
    std::vector<decode::FunctionCount> unnamed;
    unnamed.reserve(profile.binaries.size());
    bool has_cycles = false;
    for (const decode::BinaryProfile& binary : profile.binaries) {
        uint64_t named = 0;
        for (const decode::FunctionCount& function : binary.functions) {
            functions.push_back({&binary, &function});
            named += function.instructions;
            has_cycles |= function.cycles != 0;
        }
        if (named >= binary.instructions) continue;
        unnamed.push_back({.name = "[no symbol]", .instructions = binary.instructions - named});
        functions.push_back({&binary, &unnamed.back()});
    }
    const size_t total = keep_heaviest(functions, top, [](const auto& row) { return row.count->instructions; });
    Columns table({"instructions", "share", "calls", "cycles", "binary", "function"}, 4);
    for (const auto& [binary, function] : functions) {
        table.add({with_commas(function->instructions), share_text(function->instructions, profile.instructions),
                   function->calls != 0 ? with_commas(function->calls) : "-",
                   has_cycles ? with_commas(function->cycles) : "", short_path(*binary),
                   analysis::brief_name(function->name)});
    }
    table.write(out, "Functions", total);
}

void write_branch_table(const decode::Profile& profile, bool one_sided, size_t top, Output& out) {
    std::vector<InBinary<decode::BranchCount>> branches;
    for (const decode::BinaryProfile& binary : profile.binaries) {
        for (const decode::BranchCount& branch : binary.branches) {
            if (!one_sided || branch.taken == 0 || branch.not_taken == 0) branches.push_back({&binary, &branch});
        }
    }
    const size_t total =
        keep_heaviest(branches, top, [](const auto& row) { return row.count->taken + row.count->not_taken; });
    Columns table({"runs", "taken", "binary", "address", "source", "function"}, 2);
    for (const auto& [binary, branch] : branches) {
        const uint64_t runs = branch->taken + branch->not_taken;
        const char* side = branch->taken == 0 ? "never" : "always";
        table.add({with_commas(runs), one_sided ? side : share_text(branch->taken, runs), short_path(*binary),
                   fmt::format("{:#x}", branch->address), line_name(binary->image.get(), branch->address),
                   binary->image ? symbol_and_offset(*binary->image, branch->address) : ""});
    }
    table.write(out, one_sided ? "Branches that only went one way" : "Hottest branches", total);
}

}  // namespace

void write_profile_summary(const decode::Profile& profile, Output& out) {
    const Style style(out.wants_colour());
    out.write(style.heading(counted(profile.instructions, "instruction")));
    out.write(profile.emulated ? ", recorded under emulation\n" : "\n");
    if (profile.filtered) out.write("An address filter left the rest of the code out of the trace.\n");
    if (profile.complete()) return;
    if (std::ranges::any_of(profile.gaps, [](const auto& each) { return each.first.is_strobing(); })) {
        out.print("{} tracing was on for only part of the time, so these counts are of that part.\n",
                  style.problem("A sample:"));
        return;
    }
    uint64_t gaps = 0;
    std::vector<std::string> causes;
    for (const auto& [gap, count] : profile.gaps) {
        gaps += count;
        const std::string_view cause = tracefile::name_of(gap.cause);
        if (causes.empty() || causes.back() != cause) causes.emplace_back(cause);
    }
    out.print("{} the trace has {} ({}), so these counts are not exact.\n", style.problem("Incomplete:"),
              counted(gaps, "gap"), join(causes, ", "));
}

void write_profile_text(const decode::Profile& profile, size_t top, Output& out) {
    write_profile_summary(profile, out);
    write_thread_table(profile, top, out);
    write_binary_table(profile, top, out);
    write_function_table(profile, top, out);
    write_branch_table(profile, false, top, out);
    write_branch_table(profile, true, top, out);
}

}  // namespace cstrace::report
