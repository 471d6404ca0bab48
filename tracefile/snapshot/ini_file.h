#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cstrace::tracefile {

// An INI file of a snapshot. Section names and keys are kept in lower case, and keys without any "(...)" after them.
// Both may repeat.
struct IniFile {
    struct Entry {
        std::string key;
        std::string value;
        int line = 0;
    };
    struct Section {
        std::string name;
        std::vector<Entry> entries;

        const Entry* find(std::string_view key) const;
        // Empty if there is no such key.
        std::string text(std::string_view key) const;
    };

    explicit IniFile(std::string file_path);

    // The entries of every section with that name.
    Section section(std::string_view name) const;
    // These throw an Error that names the file.
    std::string required(const Section& section, std::string_view key) const;
    uint64_t number(const Entry& entry) const;

    std::string path;
    std::vector<Section> sections;
};

}  // namespace cstrace::tracefile
