#include "analysis/input/gap_summary.h"

#include <fmt/format.h>
#include <algorithm>
#include <span>

#include "base/text.h"
#include "decode/memory/names.h"

namespace cstrace::analysis {

// The options that find a perf.data's binaries do nothing for code that is given by address.
std::string_view remedy_for_gaps(tracefile::GapCause cause, const tracefile::GapCounts& gaps) {
    const auto all_are = [&](const auto& test) {
        return std::ranges::all_of(gaps,
                                   [&](const auto& each) { return each.first.cause != cause || test(each.first); });
    };
    if (all_are([](const tracefile::Gap& gap) { return gap.is_strobing(); }))
        return "A sample ranks code and guides an optimiser. For exact counts, record without strobing.";
    if (all_are([](const tracefile::Gap& gap) { return gap.explanation == tracefile::sysfs_wrap_explanation; }))
        return "End the session sooner, or use an ETR and raise its buffer_size.";
    const auto is_of_snapshot = [](const tracefile::Gap& gap) { return gap.detail == "snapshot"; };
    // A flight recorder's sink is meant to wrap.
    const bool is_meant = cause == tracefile::GapCause::wrapped &&
                          std::ranges::any_of(gaps, is_of_snapshot, &tracefile::GapCounts::value_type::first);
    if (is_meant || all_are(is_of_snapshot))
        return "A snapshot holds only the latest trace; a larger --buffer keeps more.";
    const bool by_address = std::ranges::any_of(gaps, [cause](const auto& each) {
        return each.first.cause == cause && each.first.detail == decode::no_dump_name;
    });
    return by_address
               ? "Give the code at those addresses with --image FILE@ADDRESS, or in a snapshot, as a [dump] section."
               : tracefile::remedy_for(cause);
}

std::string describe_gaps(const tracefile::GapCounts& gaps) {
    constexpr size_t most_lines = 5;
    std::map<tracefile::GapCause, std::vector<const tracefile::GapCounts::value_type*>> by_cause;
    for (const auto& entry : gaps) by_cause[entry.first.cause].push_back(&entry);
    std::string text;
    for (auto& [cause, entries] : by_cause) {
        std::ranges::stable_sort(entries, std::greater(), [](const auto* entry) { return entry->second; });
        for (const auto* entry : std::span(entries).first(std::min(most_lines, entries.size()))) {
            const auto& [gap, count] = *entry;
            text += fmt::format("\n{}, {}", tracefile::name_of(cause), counted(count, "gap"));
            for (const std::string& part : {gap.detail, gap.explanation})
                text += part.empty() ? "" : ": " + printable(part);
        }
        if (entries.size() > most_lines)
            text += fmt::format("\n... and {} more; see `cstrace info`", entries.size() - most_lines);
        text += fmt::format("\n-> {}", remedy_for_gaps(cause, gaps));
    }
    return text;
}

std::string describe_sample_gaps(const tracefile::GapCounts& gaps) {
    std::string text;
    for (const auto& [gap, count] : gaps) {
        if (gap.is_of_code()) {
            text += fmt::format("\nno names for {} in {}: {}", counted(count, "sample"), printable(gap.detail),
                                printable(gap.explanation));
        } else if (gap.cause == tracefile::GapCause::lost_records) {
            text += fmt::format("\n{} Record with a larger --buffer or a longer period.", gap.explanation);
        } else {
            text += fmt::format("\n{}. {}", printable(gap.detail), tracefile::remedy_for(gap.cause));
        }
    }
    return text;
}

}  // namespace cstrace::analysis
