#include "tracefile/snapshot/ini_file.h"

#include <ini.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "tracefile/input_limits.h"

namespace cstrace::tracefile {
namespace {

// Hands inih one line at a time, without what it would misread: indentation, which it takes for a continued value;
// the colon in a key such as "PC(size:64)"; and whatever does not fit its buffer.
struct IniParse {
    std::string_view rest;
    std::vector<IniFile::Section>& sections;
    int line_number = 0;
    bool section_begins = true;
    std::string overflow;

    static char* next_line(char* buffer, int size, void* self) {
        auto& parse = *static_cast<IniParse*>(self);
        if (parse.rest.empty()) return nullptr;
        const size_t end = std::min(parse.rest.find_first_of("\r\n"), parse.rest.size());
        std::string line(trim(parse.rest.substr(0, end)));
        parse.rest.remove_prefix(std::min(end + (parse.rest.substr(end, 2) == "\r\n" ? 2 : 1), parse.rest.size()));
        ++parse.line_number;

        parse.section_begins |= line.starts_with('[');
        const size_t open = line.find('(');
        const size_t close = line.find(')', open);
        if (open < line.find('=') && close != std::string::npos) line.erase(open, close - open + 1);
        const size_t quoted = line.find('"') < line.find('#') ? line.find('"', line.find('"') + 1) + 1 : 0;
        line.resize(std::min({line.find(" #", quoted), line.find("\t#", quoted), line.size()}));
        const size_t fits = line.copy(buffer, size - 2);
        buffer[fits] = '\0';
        parse.overflow = line.substr(fits);
        return buffer;
    }

    static int on_entry(void* self, const char* section, const char* key, const char* value) {
        auto& parse = *static_cast<IniParse*>(self);
        if (std::exchange(parse.section_begins, false)) parse.sections.push_back({lower_case(trim(section))});
        std::string text = value + parse.overflow;
        if (text.size() >= 2 && text.front() == '"' && text.back() == '"') text = text.substr(1, text.size() - 2);
        parse.sections.back().entries.push_back({lower_case(key), std::move(text), parse.line_number});
        return 1;
    }
};

}  // namespace

IniFile::IniFile(std::string file_path) : path(std::move(file_path)) {
    const MappedFile file(path);
    const std::string_view text = as_text(file.bytes());
    if (text.size() > limit::ini_file_bytes)
        fail("{} is refused: it is larger than {}", path, size_text(limit::ini_file_bytes));
    if (text.find('\0') != std::string_view::npos) fail("{} is not plain text: save it as UTF-8", path);
    IniParse parse{text, sections};
    if (const int line = ini_parse_stream(IniParse::next_line, &parse, IniParse::on_entry, &parse); line != 0) {
        fail("{}:{}: expected [section], key=value or a comment", path, line);
    }
}

const IniFile::Entry* IniFile::Section::find(std::string_view key) const {
    const auto found = std::ranges::find(entries, key, &Entry::key);
    return found == entries.end() ? nullptr : &*found;
}

std::string IniFile::Section::text(std::string_view key) const {
    const Entry* entry = find(key);
    return entry == nullptr ? "" : entry->value;
}

IniFile::Section IniFile::section(std::string_view name) const {
    Section all{std::string(name)};
    for (const Section& part : sections) {
        if (part.name == name) all.entries.insert(all.entries.end(), part.entries.begin(), part.entries.end());
    }
    return all;
}

std::string IniFile::required(const Section& section, std::string_view key) const {
    std::string value = section.text(key);
    if (value.empty()) fail("{} needs a line {}=... under [{}]", path, key, section.name);
    return value;
}

uint64_t IniFile::number(const Entry& entry) const {
    const std::optional<uint64_t> value = parse_number(lower_case(entry.value));
    if (!value) {
        fail("{}:{}: {} is '{}', which is not a number; write it in decimal, or in hexadecimal after 0x", path,
             entry.line, entry.key, entry.value);
    }
    return *value;
}

}  // namespace cstrace::tracefile
