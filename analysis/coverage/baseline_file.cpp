#include "analysis/coverage/baseline_file.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "base/text.h"
#include "base/utf8.h"

namespace cstrace::analysis {
namespace {

std::vector<BaselineDecision> baseline_decisions(const Json& holder) {
    std::vector<BaselineDecision> decisions;
    const auto add = [&](const Json& one, std::vector<bool> covered) {
        decisions.push_back({std::move(covered), one.at("function"), one.at("instruction"),
                             parse_number(one.value("address", "")).value_or(0), one.value("column", 0U)});
    };
    for (const Json& one : holder.at("branches")) add(one, {one.at("not_taken") != 0, one.at("taken") != 0});
    for (const Json& one : holder.value("conditions", Json::array()))
        add(one, {one.at("false") != 0, one.at("true") != 0});
    for (const Json& one : holder.value("switches", Json::array())) {
        std::vector<bool> covered;
        for (const Json& outcome : one.at("cases")) covered.push_back(outcome.at("count") != 0);
        add(one, std::move(covered));
    }
    return decisions;
}

BaselineFile read_json_baseline(std::string_view text, const std::string& path) {
    const Json report = Json::parse(text);
    if (report.value("format", "") != "cstrace-coverage") return {};
    if (report.at("version") != 1) fail("the baseline {} is from a newer cstrace", path);
    BaselineFile baseline{report.contains("view") ? BaselineFile::Form::json_of_decisions
                                                  : BaselineFile::Form::json_of_instructions};
    for (const Json& file : report.at("files")) {
        std::vector<BaselineSite>& sites = baseline.files[file.at("path")];
        for (const Json& line : file.at("lines")) {
            std::vector<BaselineDecision> decisions = baseline_decisions(line);
            if (!decisions.empty()) sites.push_back({line.at("line"), line.at("text"), std::move(decisions)});
        }
    }
    for (const Json& binary : report.at("binaries")) {
        if (!binary.contains("functions")) continue;
        std::vector<BaselineSite>& sites = baseline.files[std::string(file_name(binary.at("path").get<std::string>()))];
        for (const Json& function : binary.at("functions"))
            sites.push_back({0, function.at("name"), baseline_decisions(function)});
    }
    return baseline;
}

// A file may have a record for each test, and an outcome is covered if it is in any of them.
BaselineFile read_lcov_baseline(std::string_view text, const std::string& path) {
    constexpr uint64_t most_outcomes = 1 << 16;
    using Blocks = std::map<uint64_t, std::vector<bool>>;
    std::map<std::string, std::map<uint32_t, Blocks>> files;
    std::map<uint32_t, Blocks>* lines = nullptr;
    for (const std::string& record : split(text, '\n')) {
        if (record.starts_with("SF:")) lines = &files[valid_utf8(record.substr(3))];
        if (record == "end_of_record") lines = nullptr;
        if (!record.starts_with("BRDA:") || lines == nullptr) continue;
        std::vector<std::string> fields = split(record.substr(5), ',');  // line, block, outcome, count
        const bool has_four = fields.size() == 4;
        fields.resize(4);
        const auto line = parse_number(fields[0]), block = parse_number(fields[1]), outcome = parse_number(fields[2]);
        if (!has_four || !line || !block || !outcome || *outcome >= most_outcomes)
            fail("the baseline {} was not written by cstrace: it has the line {}", path, record);
        std::vector<bool>& covered = (*lines)[*line][*block];
        covered.resize(std::max(covered.size(), *outcome + 1));
        if (fields[3] != "0" && fields[3] != "-") covered[*outcome] = true;
    }
    if (lines != nullptr) fail("the baseline {} is cut short: its last file has no end_of_record", path);
    BaselineFile baseline;
    for (auto& [name, file] : files) {
        std::vector<BaselineSite>& sites = baseline.files[name];
        for (auto& [line, blocks] : file) {
            sites.push_back({line});
            for (auto& [block, covered] : blocks) sites.back().decisions.push_back({std::move(covered)});
        }
    }
    return baseline;
}

}  // namespace

BaselineFile read_baseline(const std::string& path) {
    const MappedFile file(path);
    const std::string_view text = without_byte_order_mark(as_text(file.bytes()));
    BaselineFile baseline;
    try {
        baseline = trim(text).starts_with('{') ? read_json_baseline(text, path) : read_lcov_baseline(text, path);
    } catch (const Json::exception& error) {
        fail("the baseline {} is damaged: {}", path, error.what());
    }
    if (baseline.files.empty())
        fail("the baseline {} is not a coverage report; write one with `cstrace coverage --format json`", path);
    const auto has_decisions = [](const auto& entry) {
        return std::ranges::any_of(entry.second, [](const BaselineSite& site) { return !site.decisions.empty(); });
    };
    if (std::ranges::none_of(baseline.files, has_decisions)) {
        fail("the baseline {} has no branches, so nothing could be lost from it{}", path,
             baseline.form == BaselineFile::Form::lcov
                 ? "; lcov drops them unless it is run with --rc lcov_branch_coverage=1"
                 : "");
    }
    return baseline;
}

}  // namespace cstrace::analysis
