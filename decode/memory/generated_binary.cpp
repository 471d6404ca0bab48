#include "decode/memory/generated_binary.h"

#include <algorithm>
#include <deque>

#include "disasm/generated_image.h"

namespace cstrace::decode {
namespace {

using tracefile::JitFunction;

constexpr int version_shift = 48;
constexpr uint64_t most_versions = uint64_t{1} << (64 - version_shift);

// Finds the symbols and lines of each version of generated code.
class Namer {
public:
    Namer(std::span<const JitFunction> functions, disasm::GeneratedContents& contents) : contents_(contents) {
        for (const JitFunction& function : functions) by_start_.push_back(&function);
        std::ranges::stable_sort(by_start_, {}, &JitFunction::start);
        for (const JitFunction* function : by_start_) {
            furthest_ends_.push_back(std::max(end_of(*function), furthest_ends_.empty() ? 0 : furthest_ends_.back()));
        }
    }

    // The part of `function` that lies within [start, end), in a version that the binary has `shift` higher.
    void name(const JitFunction& function, std::string_view text, uint64_t start, uint64_t end, uint64_t shift) {
        start = std::max(start, function.start);
        end = std::min(end, end_of(function));
        std::vector<disasm::Symbol>& symbols = contents_.symbols;
        const bool continues = &function == std::exchange(last_named_, &function) &&
                               symbols.back().address + symbols.back().size == start + shift;
        if (continues) {
            symbols.back().size += end - start;
        } else {
            symbols.push_back({start + shift, end - start, text});
        }
        auto line = std::ranges::upper_bound(function.lines, start, {}, &tracefile::JitLine::address);
        if (line != function.lines.begin()) --line;
        for (; line != function.lines.end() && line->address < end; ++line) {
            contents_.rows.push_back({std::max(line->address, start) + shift, {line->file, line->line}});
        }
    }

    // Several functions may have lain at one address. A jitdump's bytes tell which one this version is. A perf map has
    // only names, so the last is taken, and says that it had rivals.
    void name_all(uint64_t start, uint64_t end, Bytes bytes, uint64_t shift) {
        std::vector<Match> matches = matches_in(start, end, bytes);
        std::ranges::sort(matches, std::greater());
        std::map<uint64_t, Match> chosen;  // by end address
        for (const Match& match : matches) {
            const auto rival = chosen.upper_bound(match.function->start);
            if (rival == chosen.end() || rival->second.function->start >= end_of(*match.function)) {
                chosen.emplace(end_of(*match.function), match);
            } else if (rival->second.function->bytes.empty() && rival->second.function->name != match.function->name) {
                rival->second.has_rival = true;
            }
        }
        for (const auto& [function_end, match] : chosen) {
            const std::string& own = match.function->name;
            name(*match.function, match.has_rival ? made_names_.emplace_back(own + " (or earlier code there)") : own,
                 start, end, shift);
        }
    }

private:
    // Better matches compare greater, and among equal ones, those that the runtime wrote later.
    struct Match {
        int64_t score = 0;  // the words that the function and the version agree on, less those that they do not
        const JitFunction* function = nullptr;
        bool has_rival = false;

        auto operator<=>(const Match&) const = default;
    };

    static uint64_t end_of(const JitFunction& function) { return function.start + function.size; }

    // A word of 0 is one that the emulator did not save, since it never ran.
    static int64_t score_of(const JitFunction& function, uint64_t start, Bytes bytes) {
        if (function.bytes.empty()) return 0;
        int64_t score = 0;
        const uint64_t end = std::min(end_of(function), start + bytes.size());
        for (uint64_t at = std::max(start, function.start); at < end && end - at >= 4; at += 4) {
            const auto word = load<uint32_t>(&bytes[at - start]);
            if (word != 0) score += word == load<uint32_t>(&function.bytes[at - function.start]) ? 1 : -1;
        }
        return score;
    }

    std::vector<Match> matches_in(uint64_t start, uint64_t end, Bytes bytes) const {
        std::vector<Match> matches;
        size_t index = std::ranges::upper_bound(furthest_ends_, start) - furthest_ends_.begin();
        for (; index < by_start_.size() && by_start_[index]->start < end; ++index) {
            const JitFunction& function = *by_start_[index];
            if (end_of(function) <= start) continue;
            if (const int64_t score = score_of(function, start, bytes); score >= 0)
                matches.push_back({score, &function});
        }
        return matches;
    }

    disasm::GeneratedContents& contents_;
    std::vector<const JitFunction*> by_start_;
    std::vector<uint64_t> furthest_ends_;  // of the functions up to each in `by_start_`
    const JitFunction* last_named_ = nullptr;
    std::deque<std::string> made_names_;
};

}  // namespace

bool GeneratedBinary::is_free(uint64_t address, uint64_t size) const {
    if (size > ~address) return false;
    const auto after = versions_.lower_bound(address + size);
    if (after == versions_.begin()) return true;
    const auto& [before, version] = *std::prev(after);
    return before + version.bytes.size() <= address;
}

std::optional<uint64_t> GeneratedBinary::add(uint64_t start, Bytes bytes, std::optional<size_t> function) {
    const std::tuple key{start, as_text(bytes), function ? std::string_view(functions_[*function].name) : ""};
    if (const auto known = biases_.find(key); known != biases_.end()) return known->second;
    // Any free place will do, and the places of an address nearly always fill from the bottom, so bisect.
    uint64_t low = 0;
    uint64_t high = is_free(start, bytes.size()) ? 0 : most_versions;
    while (low < high) {
        const uint64_t middle = (low + high) / 2;
        if (is_free(start + (middle << version_shift), bytes.size())) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    if (high == most_versions) return std::nullopt;
    versions_[start + (high << version_shift)] = {start, bytes, function};
    return biases_[key] = -(high << version_shift);
}

const std::shared_ptr<const disasm::Image>& GeneratedBinary::image() {
    if (image_) return image_;
    disasm::GeneratedContents contents;
    Namer namer(functions_, contents);
    if (names_alone_) namer.name_all(0, UINT64_MAX, {}, 0);
    for (const auto& [address, version] : versions_) {
        contents.segments.push_back({.address = address, .bytes = version.bytes});
        if (names_alone_) continue;
        const uint64_t end = version.start + version.bytes.size();
        if (version.function) {
            const JitFunction& function = functions_[*version.function];
            namer.name(function, function.name, version.start, end, address - version.start);
        } else {
            namer.name_all(version.start, end, version.bytes, address - version.start);
        }
    }
    return image_ = disasm::make_generated_image(name_, std::move(contents));
}

}  // namespace cstrace::decode
