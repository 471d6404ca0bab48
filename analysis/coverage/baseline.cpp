#include "analysis/coverage/baseline.h"

#include <algorithm>
#include <set>

#include "analysis/coverage/sources.h"
#include "analysis/names.h"
#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "base/text.h"
#include "base/utf8.h"

namespace cstrace::analysis {
namespace {

using EarlierPlace = CoverageBaseline::Site;
using EarlierBranch = CoverageBaseline::Branch;

struct CurrentPlace {
    uint32_t line = 0;
    std::string text;
    std::vector<BranchCoverage>* branches = nullptr;
};

std::vector<EarlierBranch> earlier_branches(const Json& holder) {
    std::vector<EarlierBranch> branches;
    for (const Json& branch : holder.at("branches")) {
        branches.push_back(
            {branch.at("function"), branch.at("instruction"), branch.at("taken") != 0, branch.at("not_taken") != 0});
    }
    return branches;
}

uint64_t covered_in(const EarlierBranch& branch) { return (branch.taken ? 1 : 0) + (branch.not_taken ? 1 : 0); }

uint64_t covered_in(const std::vector<EarlierPlace>& places) {
    uint64_t covered = 0;
    for (const EarlierPlace& place : places) {
        for (const EarlierBranch& branch : place.branches) covered += covered_in(branch);
    }
    return covered;
}

// The compiler's copies, such as "parse.part.0", come and go.
std::string function_of(const EarlierBranch& branch) { return std::string(without_clone_suffix(branch.function)); }
std::string function_of(const BranchCoverage& branch) {
    return std::string(without_clone_suffix(valid_utf8(disasm::demangle(branch.function))));
}

template <typename Branches>
std::string first_function_of(const Branches& branches) {
    return branches.empty() ? "" : function_of(branches.front());
}

class BaselineComparison {
public:
    explicit BaselineComparison(const Coverage& coverage) : coverage_(coverage) {}

    uint64_t lost() const { return lost_; }
    uint64_t compared() const { return compared_; }

    // Lines are known by their text, so that they may move. Those with the same text pair up in order. If their number
    // has changed, they do so within each function, and failing that only if they are where they were.
    void compare(const std::vector<EarlierPlace>& earlier, const std::vector<CurrentPlace>& current) {
        const auto has_text = [](const auto& place) { return !place.text.empty(); };
        const bool by_text = std::ranges::any_of(earlier, has_text) && std::ranges::any_of(current, has_text);
        std::map<std::string_view, Alike> by_line;
        for (const EarlierPlace& place : earlier)
            by_line[by_text ? place.text : std::string_view()].then.push_back(&place);
        for (const CurrentPlace& place : current)
            by_line[by_text ? place.text : std::string_view()].now.push_back(&place);
        for (const auto& [text, alike] : by_line) {
            if (!by_text) {
                compare_unmoved(alike);
            } else if (!compare_in_order(alike)) {
                compare_by_function(alike);
            }
        }
    }

private:
    struct Alike {
        std::vector<const EarlierPlace*> then;
        std::vector<const CurrentPlace*> now;
    };

    bool compare_in_order(const Alike& alike) {
        if (alike.then.size() != alike.now.size()) return false;
        for (size_t i = 0; i < alike.now.size(); ++i) compare_place(*alike.then[i], *alike.now[i]->branches);
        return true;
    }

    void compare_by_function(const Alike& alike) {
        std::map<std::string, Alike> by_function;
        for (const EarlierPlace* place : alike.then)
            by_function[first_function_of(place->branches)].then.push_back(place);
        for (const CurrentPlace* place : alike.now)
            by_function[first_function_of(*place->branches)].now.push_back(place);
        for (const auto& [function, within] : by_function) {
            if (!compare_in_order(within)) compare_unmoved(within);
        }
    }

    void compare_unmoved(const Alike& alike) {
        for (const CurrentPlace* now : alike.now) {
            const auto same = std::ranges::find(alike.then, now->line, &EarlierPlace::line);
            if (same != alike.then.end()) compare_place(**same, *now->branches);
        }
    }

    // Each copy of the line is compared with the copy that was in the same function.
    void compare_place(const EarlierPlace& earlier, std::vector<BranchCoverage>& branches) {
        const bool by_function = !earlier.branches.empty() && !earlier.branches.front().function.empty();
        std::map<std::string, std::pair<std::vector<const EarlierBranch*>, std::vector<BranchCoverage*>>> copies;
        for (const EarlierBranch& branch : earlier.branches) copies[function_of(branch)].first.push_back(&branch);
        for (BranchCoverage& branch : branches)
            copies[by_function ? function_of(branch) : ""].second.push_back(&branch);
        for (const auto& [function, copy] : copies) {
            const auto& [then, now] = copy;
            if (then.size() != now.size()) continue;
            for (size_t index = 0; index < now.size(); ++index) compare_branch(*then[index], *now[index]);
        }
    }

    void compare_branch(const EarlierBranch& then, BranchCoverage& now) {
        compared_ += covered_in(then);
        if (now.covered()) return;
        // A rebuild may turn a test around, and then one outcome of two is all that can be compared.
        const bool turned =
            !then.instruction.empty() && then.instruction != coverage_.instruction_of(now, disassembler_).mnemonic;
        if (turned && now.reached() && then.taken != then.not_taken) return;
        now.taken.lost = then.taken && now.taken.count == 0;
        now.not_taken.lost = then.not_taken && now.not_taken.count == 0;
        lost_ += (now.taken.lost ? 1 : 0) + (now.not_taken.lost ? 1 : 0);
    }

    const Coverage& coverage_;
    disasm::Disassembler disassembler_;
    uint64_t lost_ = 0;
    uint64_t compared_ = 0;
};

}  // namespace

CoverageBaseline::CoverageBaseline(const std::string& path) : path_(path) {
    const std::string text(as_text(MappedFile(path).bytes()));
    if (trim(text).starts_with('{')) {
        try {
            read_json(text);
        } catch (const Json::exception& error) {
            fail("the baseline {} is damaged: {}", path, error.what());
        }
    } else {
        read_lcov(text);
    }
    if (files_.empty())
        fail("the baseline {} is not a coverage report; write one with `cstrace coverage --format json`", path);
}

void CoverageBaseline::read_json(const std::string& text) {
    const Json report = Json::parse(text);
    if (report.value("format", "") != "cstrace-coverage") return;
    if (report.at("version") != 1) fail("the baseline {} is from a newer cstrace", path_);
    for (const Json& file : report.at("files")) {
        std::vector<Site>& places = files_[file.at("path")];
        for (const Json& line : file.at("lines")) {
            if (!line.at("branches").empty())
                places.push_back({line.at("line"), line.at("text"), earlier_branches(line)});
        }
    }
    for (const Json& binary : report.at("binaries")) {
        if (!binary.contains("functions")) continue;
        std::vector<Site>& places = files_[std::string(file_name(binary.at("path").get<std::string>()))];
        for (const Json& function : binary.at("functions"))
            places.push_back({0, function.at("name"), earlier_branches(function)});
    }
}

void CoverageBaseline::read_lcov(std::string_view text) {
    std::vector<Site>* places = nullptr;
    for (const std::string& record : split(text, '\n')) {
        if (record.starts_with("SF:")) places = &files_[valid_utf8(record.substr(3))];
        if (!record.starts_with("BRDA:") || places == nullptr) continue;
        const std::vector<std::string> fields = split(record.substr(5), ',');  // line, block, outcome, count
        const std::optional<uint64_t> line = fields.size() == 4 ? parse_number(fields[0]) : std::nullopt;
        const bool is_first = line && fields[2] == "0";
        const bool is_second = line && fields[2] == "1" && !places->empty() && places->back().line == *line;
        if (!is_first && !is_second)
            fail("the baseline {} was not written by cstrace: it has the line {}", path_, record);

        const bool covered = fields[3] != "0" && fields[3] != "-";
        if (places->empty() || places->back().line != *line) places->push_back({static_cast<uint32_t>(*line)});
        if (is_first) places->back().branches.push_back({.not_taken = covered});
        if (is_second) places->back().branches.back().taken = covered;
    }
}

void CoverageBaseline::compare(Coverage& coverage, const CoverageOptions& options) const {
    BaselineComparison comparison(coverage);
    std::set<std::string> in_common;
    const auto compare_with = [&](std::string_view name, const std::vector<CurrentPlace>& places) {
        const auto earlier = files_.find(valid_utf8(name));
        if (earlier == files_.end()) return false;
        comparison.compare(earlier->second, places);
        in_common.insert(earlier->first);
        return true;
    };
    for (FileCoverage& file : coverage.files) {
        std::vector<CurrentPlace> places;
        for (LineCoverage& line : file.lines) {
            if (!line.branches.empty())
                places.push_back({line.number, valid_utf8(file.text_of(line.number)), &line.branches});
        }
        if (!compare_with(file.name, places)) compare_with(file.path, places);
    }
    for (CoveredBinary& binary : coverage.binaries) {
        std::vector<CurrentPlace> places;
        for (BareFunction& function : binary.functions)
            places.push_back({0, valid_utf8(disasm::demangle(function.name)), &function.branches});
        if (!binary.has_lines) compare_with(file_name(binary.path), places);
    }
    if (in_common.empty()) {
        fail("the baseline {} has no file in common with this report; its first is {}. Give both runs the same --root",
             path_, files_.begin()->first);
    }

    uint64_t covered = 0;
    uint64_t vanished = 0;
    CoverageSources sources(options);
    for (const auto& [name, places] : files_) {
        covered += covered_in(places);
        if (in_common.contains(name) || covered_in(places) == 0 || options.binaries_are_chosen) continue;
        std::error_code ignored;
        if (!std::filesystem::exists(std::filesystem::path(coverage.root) / name, ignored)) continue;
        if (sources.find(name) == nullptr) continue;
        vanished += covered_in(places);
        coverage.warnings.push_back(fmt::format("{} was covered in the baseline, and is in no binary that ran", name));
    }
    coverage.lost_outcomes = comparison.lost() + vanished;
    coverage.uncompared_outcomes = covered - std::min(covered, comparison.compared() + vanished);
}

}  // namespace cstrace::analysis
