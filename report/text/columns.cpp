#include "report/text/columns.h"

#include "base/style.h"
#include "base/text.h"

namespace cstrace::report {

void Columns::write(Output& out, std::string_view title, size_t total) const {
    constexpr size_t widest = 56;  // a longer cell pushes the rest of its own row along
    const size_t count = rows_.size() - 1;
    if (count == 0) return;
    std::vector<size_t> widths(rows_[0].size());
    for (size_t column = 0; column < widths.size(); ++column) {
        for (size_t row = 1; row <= count; ++row)
            widths[column] = std::max(widths[column], columns_in(rows_[row][column]));
        if (widths[column] != 0) widths[column] = std::clamp(widths[column], rows_[0][column].size(), widest);
    }

    const Style style(out.wants_colour());
    out.write("\n");
    if (!title.empty()) out.write(style.heading(title) + '\n');
    for (const std::vector<std::string>& row : rows_) {
        std::string line;
        for (size_t column = 0; column < widths.size(); ++column) {
            if (widths[column] == 0) continue;
            const std::string padding(widths[column] - std::min(widths[column], columns_in(row[column])), ' ');
            line.append("  ").append(column < numeric_ ? padding + row[column] : row[column] + padding);
        }
        line.erase(line.find_last_not_of(' ') + 1);
        out.write((&row == &rows_.front() ? style.faint(line) : line) + '\n');
    }
    if (total > count) out.write(style.faint(fmt::format("  and {} more", with_commas(total - count))) + '\n');
}

std::string share_text(uint64_t part, uint64_t whole) {
    if (part == 0) return "0%";
    if (part == whole) return "100%";
    const double percent = 100.0 * static_cast<double>(part) / static_cast<double>(whole);
    if (percent < 0.05) return "<0.1%";
    return percent >= 99.95 && part < whole ? ">99.9%" : fmt::format("{:.1f}%", percent);
}

}  // namespace cstrace::report
