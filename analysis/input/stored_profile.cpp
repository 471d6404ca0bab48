#include "analysis/input/stored_profile.h"

#include <algorithm>
#include <charconv>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "base/text.h"
#include "base/utf8.h"
#include "decode/count/test_totals.h"
#include "disasm/branch_names.h"
#include "tracefile/zstd_streams.h"

namespace cstrace::analysis {
namespace {

// One object of a stored profile. Its errors name the field.
class StoredObject {
public:
    explicit StoredObject(const Json& value) : value_(value) {}

    bool has(std::string_view key) const { return find(key) != nullptr; }
    uint64_t count(std::string_view key) const {
        return field(key, &Json::is_number_unsigned, "a count").get<uint64_t>();
    }
    template <typename Integer>
    Integer integer(std::string_view key) const {
        const Json& value = field(key, &Json::is_number_integer, "a whole number");
        const bool fits = value.is_number_unsigned() ? std::in_range<Integer>(value.get<uint64_t>())
                                                     : std::in_range<Integer>(value.get<int64_t>());
        if (!fits) fail("\"{}\" is out of range", key);
        return value.get<Integer>();
    }
    const std::string& text(std::string_view key) const {
        return field(key, &Json::is_string, "a string").get_ref<const std::string&>();
    }
    std::string text_or_empty(std::string_view key) const { return has(key) ? text(key) : ""; }
    bool flag(std::string_view key) const {
        return has(key) && field(key, &Json::is_boolean, "true or false").get<bool>();
    }
    uint64_t address(std::string_view key) const {
        const std::optional<uint64_t> number = parse_number(text(key));
        if (!number) fail("\"{}\" is {}, which is no address", key, text(key));
        return *number;
    }
    template <typename Enum, size_t Size>
    Enum one_of(std::string_view key, const std::array<std::string_view, Size>& names, Enum absent) const {
        if (!has(key)) return absent;
        const auto name = std::ranges::find(names, text(key));
        if (name == names.end()) fail("\"{}\" has the unknown value {}", key, text(key));
        return static_cast<Enum>(name - names.begin());
    }
    // From one string, in which spaces and hyphens part hexadecimal numbers: "7a0-7b4 7c0-7c8".
    std::vector<uint64_t> addresses(std::string_view key) const {
        const std::string& all = text(key);
        std::vector<uint64_t> numbers;
        for (const char *at = all.data(), *end = at + all.size(); at != end;) {
            const auto [next, error] = std::from_chars(at, end, numbers.emplace_back(), 16);
            if (error != std::errc() || (next != end && *next != ' ' && *next != '-'))
                fail("\"{}\" is no list of addresses", key);
            at = next == end ? end : next + 1;
        }
        return numbers;
    }
    template <typename Read>
    auto list(std::string_view key, Read read) const {
        std::vector<decltype(read(*this))> items;
        for (const Json& item : field(key, &Json::is_array, "a list")) items.push_back(read(StoredObject(item)));
        return items;
    }

private:
    const Json* find(std::string_view key) const {
        const auto found = value_.find(key);
        return found == value_.end() || found->is_null() ? nullptr : &*found;
    }
    const Json& field(std::string_view key, bool (Json::*is_right)() const noexcept, std::string_view kind) const {
        const Json* value = find(key);
        if (value == nullptr) fail("\"{}\" is missing", key);
        if (!(value->*is_right)()) fail("\"{}\" is not {}", key, kind);
        return *value;
    }

    const Json& value_;
};

decode::RangeCount read_range(const StoredObject& stored) {
    const decode::RangeCount range{stored.address("start"), stored.address("end"),
                                   stored.one_of("isa", disasm::isa_names, disasm::Isa::a64), stored.count("count")};
    if (range.end <= range.start) fail("the range at {:#x} does not end after it starts", range.start);
    return range;
}

decode::TestReach read_test(const StoredObject& stored) {
    decode::TestReach test{
        .name = stored.text("name"), .taken = stored.addresses("taken"), .not_taken = stored.addresses("not_taken")};
    const std::vector<uint64_t> ends = stored.addresses("spans");
    for (size_t i = 0; i < ends.size(); i += 2) {
        if (i + 1 == ends.size() || ends[i + 1] <= ends[i])
            fail("the span at {:#x} does not end after it starts", ends[i]);
        test.spans.emplace_back(ends[i], ends[i + 1]);
    }
    decode::total_up(test);
    return test;
}

std::string read_path(const StoredObject& stored) {
    if (!stored.has("path_bytes")) return stored.text("path");
    const std::string& hex = stored.text("path_bytes");
    std::string path;
    for (size_t at = 0; at < hex.size(); at += 2) {
        const std::optional<uint64_t> byte = parse_number("0x" + hex.substr(at, 2));
        if (!byte) fail(R"("path_bytes" is not hexadecimal)");
        path += static_cast<char>(*byte);
    }
    return path;
}

decode::BinaryProfile read_binary(const StoredObject& stored) {
    decode::BinaryProfile binary{read_path(stored), stored.text("build_id"), stored.count("instructions")};
    binary.code_hash = stored.text_or_empty("code_hash");
    binary.functions = stored.list("functions", [](const StoredObject& function) {
        return decode::FunctionCount{function.address("address"), function.text("name"), function.count("instructions"),
                                     function.count("calls"), function.has("cycles") ? function.count("cycles") : 0};
    });
    binary.ranges = stored.list("ranges", read_range);
    binary.branches = stored.list("branches", [](const StoredObject& branch) {
        return decode::BranchCount{branch.address("address"), branch.count("taken"), branch.count("not_taken")};
    });
    binary.edges = stored.list("edges", [](const StoredObject& edge) {
        return decode::EdgeCount{edge.address("from"),
                                 edge.address("to"),
                                 edge.text_or_empty("to_binary"),
                                 edge.one_of("kind", disasm::flow_names, disasm::Flow::jump),
                                 edge.flag("indirect"),
                                 edge.count("count")};
    });
    if (stored.has("tests")) binary.tests = stored.list("tests", read_test);
    if (stored.has("conditions")) {
        binary.conditions = stored.list("conditions", [](const StoredObject& each) {
            return decode::ConditionCount{each.address("address"), each.count("held"), each.count("failed")};
        });
    }
    // A script may have rewritten the file, and everything downstream relies on the order.
    std::ranges::stable_sort(binary.functions, {}, &decode::FunctionCount::address);
    std::ranges::stable_sort(binary.ranges, {}, [](const auto& r) { return std::tie(r.start, r.end, r.isa); });
    std::ranges::stable_sort(binary.branches, {}, &decode::BranchCount::address);
    std::ranges::stable_sort(binary.conditions, {}, &decode::ConditionCount::address);
    std::ranges::stable_sort(binary.edges, {}, [](const auto& e) { return std::tie(e.from, e.to, e.to_binary); });
    decode::total_up(binary.tests);
    return binary;
}

std::pair<decode::Gap, uint64_t> read_gap(const StoredObject& stored) {
    const std::optional<decode::GapCause> cause = tracefile::parse_gap_cause(stored.text("cause"));
    if (!cause) fail("{} is no cause of a gap that this version knows", stored.text("cause"));
    return {{*cause, stored.text_or_empty("detail"), stored.text_or_empty("explanation")}, stored.count("count")};
}

// An edge names its target's binary by "path", in which bytes that are not UTF-8 were replaced.
void restore_edge_paths(std::vector<decode::BinaryProfile>& binaries) {
    for (const decode::BinaryProfile& target : binaries) {
        const std::string as_stored = valid_utf8(target.path);
        if (as_stored == target.path) continue;
        for (decode::BinaryProfile& binary : binaries) {
            for (decode::EdgeCount& edge : binary.edges) {
                if (edge.to_binary == as_stored) edge.to_binary = target.path;
            }
        }
    }
}

decode::Profile read_profile_fields(const StoredObject& stored) {
    decode::Profile profile{stored.count("instructions"), stored.flag("emulated"), stored.flag("filtered")};
    profile.conditions_measured = stored.flag("conditions_measured");
    for (const auto& [gap, count] : stored.list("gaps", read_gap)) profile.gaps[gap] += count;
    if (stored.flag("complete") != profile.complete()) fail(R"("complete" contradicts "gaps")");
    profile.sources = stored.list("sources", [](const StoredObject& source) {
        return decode::SourceCount{source.text("buffer"), source.integer<uint8_t>("trace_id"),
                                   source.has("cpu") ? std::optional(source.integer<int>("cpu")) : std::nullopt,
                                   source.count("instructions")};
    });
    profile.threads = stored.list("threads", [](const StoredObject& thread) {
        return decode::ThreadCount{thread.integer<int32_t>("pid"), thread.integer<int32_t>("tid"), thread.text("comm"),
                                   thread.count("instructions")};
    });
    profile.binaries = stored.list("binaries", read_binary);
    restore_edge_paths(profile.binaries);
    std::ranges::stable_sort(profile.binaries, {}, [](const auto& b) { return std::tie(b.path, b.build_id); });
    return profile;
}

// Stops early once it has `enough`.
std::string unpacked_text(Bytes packed, const std::string& path, size_t enough = SIZE_MAX) {
    tracefile::Unpacker unpacker(path, packed.size());
    unpacker.feed(packed);
    std::string text;
    while (text.size() < enough) {
        const std::optional<Bytes> more = unpacker.next();
        if (!more || (more->empty() && !unpacker.ends_frame())) fail("{} is damaged, or was cut short", path);
        if (more->empty()) break;
        text += as_text(*more);
    }
    return text;
}

bool starts_as_json(std::string_view text) {
    return trim(without_byte_order_mark(text.substr(0, 4096))).starts_with('{');
}

}  // namespace

decode::Profile read_stored_profile(const std::string& path) {
    const MappedFile file(path);
    if (!tracefile::Unpacker::recognises(file.bytes())) return parse_stored_profile(as_text(file.bytes()), path);
    return parse_stored_profile(unpacked_text(file.bytes(), path), path);
}

decode::Profile parse_stored_profile(std::string_view text, const std::string& path) {
    Json document;
    try {
        document = Json::parse(text);
    } catch (const Json::exception& error) {
        fail("{} is not valid JSON, and may have been cut short: {}", path, error.what());
    }
    if (!document.contains("format") || document["format"] != profile_format) {
        fail("{} is JSON, but not a profile; `cstrace profile --format json` writes one", path);
    }
    const StoredObject stored(document);
    uint64_t version = 0;
    try {
        version = stored.count("version");
        if (version <= profile_version) return read_profile_fields(stored);
    } catch (const Error& error) {
        fail("the profile {} is damaged: {}", path, error.what());
    }
    fail("{} is a profile of version {}, and this cstrace reads up to version {}; use a newer cstrace", path, version,
         profile_version);
}

bool is_stored_profile(const std::string& path) {
    if (path == "-") return false;
    try {
        const MappedFile file(path);
        if (!tracefile::Unpacker::recognises(file.bytes())) return starts_as_json(as_text(file.bytes()));
        return is_compressed_profile_name(path) || starts_as_json(unpacked_text(file.bytes(), path, 1));
    } catch (const Error&) {
        return false;  // whoever opens it as a trace says what is wrong
    }
}

}  // namespace cstrace::analysis
