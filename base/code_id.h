#pragma once

#include <compare>
#include <string>
#include <string_view>

namespace cstrace {

// Which build of a binary some code is. A path does not tell, since a file can be replaced while a program runs.
struct CodeId {
    // The `code_hash` of a file that was replaced before anybody could take its hash. No file has this hash.
    static constexpr std::string_view replaced = "replaced";

    std::string build_id;   // lower-case hex
    std::string code_hash;  // Image::code_hash(), only for a file that has no build ID

    bool known() const { return !build_id.empty() || !code_hash.empty(); }
    // Also the file name under which a recorder keeps a copy.
    const std::string& name() const { return build_id.empty() ? code_hash : build_id; }

    auto operator<=>(const CodeId&) const = default;
};

}  // namespace cstrace
