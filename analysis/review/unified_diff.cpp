#include "analysis/review/unified_diff.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "base/utf8.h"
#include "tracefile/input_file.h"

namespace cstrace::analysis {
namespace {

constexpr size_t largest_diff = size_t{1} << 30;

// Undoes the quoting of C, in which "caf\303\251.c" is café.c. `text` starts after the opening quote.
std::string unquoted_name(std::string_view text) {
    constexpr std::string_view letters = "abfnrtv", controls = "\a\b\f\n\r\t\v";
    std::string name;
    for (size_t i = 0; i < text.size() && text[i] != '"'; ++i) {
        if (text[i] != '\\' || i + 1 == text.size()) {
            name += text[i];
            continue;
        }
        const std::string_view digits = text.substr(++i, 3);
        uint8_t byte = 0;
        if (const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), byte, 8);
            error == std::errc()) {
            name += static_cast<char>(byte);
            i += end - digits.data() - 1;
        } else {
            const size_t letter = letters.find(text[i]);
            name += letter == std::string_view::npos ? text[i] : controls[letter];
        }
    }
    return name;
}

// A tab separates a name from a date.
std::string name_after(std::string_view label, std::string_view line) {
    const std::string_view field = trim(line.substr(label.size()));
    return field.starts_with('"') ? unquoted_name(field.substr(1)) : std::string(field.substr(0, field.find('\t')));
}

std::string_view first_folder(std::string_view name) {
    return name.find('/') == std::string_view::npos ? "" : name.substr(0, name.find('/'));
}

// "-12,3" in a hunk's header. Without a comma the count is 1.
struct HunkRange {
    uint32_t next = 0;  // the number of the next line
    uint32_t left = 1;
};

// Takes `sign` and a range from the front of `text`.
std::optional<HunkRange> take_hunk_range(std::string_view& text, std::string_view sign) {
    const auto take_number = [&text](std::string_view before, uint32_t& number) {
        if (!text.starts_with(before)) return false;
        const auto [end, error] = std::from_chars(text.data() + before.size(), text.data() + text.size(), number);
        text.remove_prefix(end - text.data());
        return error == std::errc() && number < UINT32_MAX / 2;
    };
    HunkRange range;
    if (!take_number(sign, range.next) || (text.starts_with(',') && !take_number(",", range.left))) return std::nullopt;
    if (range.left == 0) ++range.next;  // an empty range names the line before it
    return range;
}

class DiffParser {
public:
    DiffParser(std::string_view text, const std::string& source) : rest_(text), source_(source) {}

    std::vector<DiffFile> parse() {
        while (!rest_.empty()) {
            const std::string_view line = take_line();
            if (line.starts_with("--- ") && rest_.starts_with("+++ ")) {
                const std::string old_name = name_after("--- ", line);
                read_file_section(old_name, name_after("+++ ", take_line()));
            } else {
                read_other_line(line);
            }
        }
        if (!is_diff_) fail("{} is not a unified diff; make one with `git diff` or `diff -u`", source_);
        std::vector<DiffFile> files;
        for (auto& [name, file] : files_) {
            if (!file.added.empty()) files.push_back(std::move(file));
        }
        return files;
    }

private:
    [[noreturn]] void refuse(std::string_view why) const { fail("{}:{}: {}", source_, line_number_, why); }

    std::string_view take_line() {
        std::string_view line = rest_.substr(0, rest_.find('\n'));
        rest_.remove_prefix(std::min(line.size() + 1, rest_.size()));
        ++line_number_;
        while (line.ends_with('\r')) line.remove_suffix(1);  // twice, for a CRLF source in a CRLF diff
        return line;
    }

    // A change of name or mode, or of a binary file, has no hunks.
    void read_other_line(std::string_view line) {
        if (line.starts_with("diff --git ") || line.starts_with("Binary files ") || line.starts_with("Only in "))
            is_diff_ = true;
        if (line.starts_with("diff --cc ") || line.starts_with("diff --combined ")) {
            refuse("this is the combined diff of a merge; compare with one parent, as in `git diff HEAD^`");
        }
        if (line.starts_with("\x1b[")) refuse("this diff has colours; make it with --no-color");
        if (line.starts_with("@@ -")) refuse("this hunk follows no file name, so the diff is damaged");
        if (line.starts_with("rename from ")) renamed_from_ = name_after("rename from ", line);
        if (line.starts_with("rename to ")) follow_rename(name_after("rename to ", line));
    }

    // git gives these names without prefixes.
    void follow_rename(const std::string& new_name) {
        for (const std::string prefix : {"b/", ""}) {
            if (auto file = files_.extract(prefix + renamed_from_)) {
                file.key() = file.mapped().name = prefix + new_name;
                files_.insert(std::move(file));
            }
        }
    }

    void read_file_section(const std::string& old_name, const std::string& new_name) {
        constexpr std::string_view no_file = "/dev/null";
        is_diff_ = true;
        DiffFile& file = files_[new_name];
        earlier_ = std::exchange(file.added, {});
        file.name = new_name;
        file.prefix_parts =
            (old_name == no_file ? new_name.starts_with("b/") : first_folder(old_name) != first_folder(new_name)) ? 1
                                                                                                                  : 0;
        old_ = new_ = {.next = 1};
        if (!rest_.starts_with("@@")) refuse("no hunk follows these file names, so the diff is damaged or cut short");
        while (rest_.starts_with("@@")) read_hunk(file);
        keep_earlier_lines_before(UINT32_MAX, file);
        if (new_name != no_file) return;
        files_.erase(new_name);
        files_.erase(old_name.starts_with("a/") ? 'b' + old_name.substr(1) : old_name);
    }

    // Renumbers the lines that earlier patches added, and that this one leaves as they are.
    void keep_earlier_lines_before(uint32_t old_number, DiffFile& file) {
        while (!earlier_.empty() && earlier_.begin()->first < old_number) {
            auto line = earlier_.extract(earlier_.begin());
            line.key() = line.key() - old_.next + new_.next;
            file.added.insert(std::move(line));
        }
    }

    void read_hunk(DiffFile& file) {
        std::string_view header = take_line();
        const std::optional<HunkRange> old_range = take_hunk_range(header, "@@ -");
        const std::optional<HunkRange> new_range = take_hunk_range(header, " +");
        if (!old_range || !new_range || !header.starts_with(" @@") || new_range->next == 0) {
            refuse("this is not the header of a hunk, such as @@ -12,7 +12,9 @@");
        }
        keep_earlier_lines_before(old_range->next, file);
        old_ = *old_range;
        new_ = *new_range;
        while (old_.left != 0 || new_.left != 0) read_hunk_line(file);
        while (rest_.starts_with('\\') || rest_.starts_with('\n') || rest_.starts_with("\r\n")) take_line();
        if (rest_.starts_with('+')) {
            take_line();
            refuse("the hunk has more lines than its header says");
        }
    }

    void read_hunk_line(DiffFile& file) {
        if (rest_.empty()) refuse("the diff ends inside a hunk, so it was cut short");
        const std::string_view line = take_line();
        const char sign = line.empty() ? ' ' : line.front();  // editors strip the space from an empty line of context
        if (sign == '\\') return;                             // "\ No newline at end of file"
        const bool in_old = sign == ' ' || sign == '-';
        const bool in_new = sign == ' ' || sign == '+';
        if ((!in_old && !in_new) || (in_old && old_.left == 0) || (in_new && new_.left == 0)) {
            refuse("the hunk does not have the lines that its header says, so the diff is damaged");
        }
        if (sign == '+') file.added[new_.next] = line.substr(1);
        if (sign == '-') earlier_.erase(old_.next);
        if (sign == ' ') keep_earlier_lines_before(old_.next + 1, file);
        if (in_old) old_ = {old_.next + 1, old_.left - 1};
        if (in_new) new_ = {new_.next + 1, new_.left - 1};
    }

    std::string_view rest_;
    const std::string& source_;
    size_t line_number_ = 0;
    bool is_diff_ = false;
    std::string renamed_from_;
    std::map<std::string, DiffFile> files_;
    std::map<uint32_t, std::string> earlier_;  // what earlier patches added to the current file, by old numbers
    HunkRange old_;
    HunkRange new_;
};

}  // namespace

std::vector<DiffFile> parse_unified_diff(std::string_view text, const std::string& source) {
    if (text.size() > largest_diff) fail("{} is larger than {}, the limit for a diff", source, size_text(largest_diff));
    if (text.substr(0, 4).find('\0') != std::string_view::npos) {
        fail("{} is not UTF-8 text. PowerShell's > writes UTF-16; use `git diff --output=FILE`", source);
    }
    text = without_byte_order_mark(text);
    if (trim(text).empty()) return {};
    if (text.find('\n') == std::string_view::npos && text.find('\r') != std::string_view::npos) {
        fail("the lines of {} end in CR alone; write it again with `git diff --output=FILE`", source);
    }
    return DiffParser(text, source).parse();
}

std::vector<DiffFile> read_unified_diff(const std::string& path) {
    return parse_unified_diff(as_text(tracefile::map_input(path)->bytes()), tracefile::input_name(path));
}

}  // namespace cstrace::analysis
