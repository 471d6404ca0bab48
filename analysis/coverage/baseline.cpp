#include "analysis/coverage/baseline.h"

#include <algorithm>
#include <set>

#include "analysis/coverage/sources.h"
#include "analysis/names.h"
#include "base/error.h"
#include "base/text.h"
#include "base/utf8.h"

namespace cstrace::analysis {
namespace {

// A decision as one of its copies shows it.
struct CurrentDecision {
    Decision* decision = nullptr;
    const DecisionCopy* copy = nullptr;
};

struct CurrentSite {
    uint32_t line = 0;
    std::string text;
    std::vector<CurrentDecision> decisions;
    std::vector<CurrentDecision> instructions;  // each conditional branch, whether it counts or not
};

CurrentSite current_site(uint32_t line, std::string_view text,
                         std::initializer_list<std::vector<Decision>*> counted_first) {
    CurrentSite site{line, valid_utf8(text)};
    for (std::vector<Decision>* decisions : counted_first) {
        for (Decision& decision : *decisions) {
            if (decisions == *counted_first.begin()) site.decisions.push_back({&decision, decision.copies.data()});
            if (decision.kind != DecisionKind::branch) continue;
            for (const DecisionCopy& copy : decision.copies) site.instructions.push_back({&decision, &copy});
        }
    }
    // cstrace 0.1 too made one branch of those that several programs had from one library.
    const auto place = [](const CurrentDecision& one) { return std::tuple(one.copy->function, one.copy->offset); };
    std::ranges::stable_sort(site.instructions, {}, place);
    const auto repeats = [&](const auto& one, const auto& next) {
        return place(one) == place(next) && one.copy->binary != next.copy->binary;
    };
    site.instructions.erase(std::unique(site.instructions.begin(), site.instructions.end(), repeats),
                            site.instructions.end());
    return site;
}

uint64_t covered_in(const std::vector<BaselineSite>& sites) {
    uint64_t covered = 0;
    for (const BaselineSite& site : sites) {
        for (const BaselineDecision& decision : site.decisions) covered += std::ranges::count(decision.covered, true);
    }
    return covered;
}

// The compiler's copies, such as "parse.part.0", come and go.
std::string function_of(const BaselineDecision* decision) {
    return std::string(without_clone_suffix(decision->function));
}
std::string function_of(const CurrentDecision& decision) {
    return std::string(without_clone_suffix(valid_utf8(disasm::demangle(decision.copy->function))));
}

struct DecisionLists {
    std::vector<const BaselineDecision*> then;
    std::vector<CurrentDecision> now;

    std::map<std::string, DecisionLists> by_function() const {
        std::map<std::string, DecisionLists> lists;
        for (const BaselineDecision* one : then) lists[function_of(one)].then.push_back(one);
        for (const CurrentDecision& one : now) lists[function_of(one)].now.push_back(one);
        return lists;
    }
};

class BaselineComparison {
public:
    BaselineComparison(const Coverage& coverage, BaselineFile::Form form) : coverage_(coverage), form_(form) {}

    uint64_t lost() const { return lost_; }
    uint64_t compared() const { return compared_; }

    // Lines are known by their text, so that they may move. Those with the same text pair up in order. If their number
    // has changed, they do so within each function, and failing that only if they are where they were.
    void compare(const std::vector<BaselineSite>& earlier, const std::vector<CurrentSite>& current) {
        const auto has_text = [](const auto& site) { return !site.text.empty(); };
        const bool by_text = std::ranges::any_of(earlier, has_text) && std::ranges::any_of(current, has_text);
        std::map<std::string, Alike> by_essence;
        for (const BaselineSite& site : earlier) by_essence[by_text ? essence_of(site.text) : ""].then.push_back(&site);
        for (const CurrentSite& site : current) {
            if (!listed(site).empty() || site.line == 0)
                by_essence[by_text ? essence_of(site.text) : ""].now.push_back(&site);
        }
        for (const auto& [text, alike] : by_essence) {
            if (!by_text) {
                compare_unmoved(alike);
            } else if (!compare_in_order(alike)) {
                compare_by_function(alike);
            }
        }
        if (form_ != BaselineFile::Form::lcov) compare_by_code(earlier, current);
    }

private:
    struct Alike {
        std::vector<const BaselineSite*> then;
        std::vector<const CurrentSite*> now;
    };

    const std::vector<CurrentDecision>& listed(const CurrentSite& site) const {
        return form_ == BaselineFile::Form::json_of_instructions ? site.instructions : site.decisions;
    }

    bool compare_in_order(const Alike& alike) {
        if (alike.then.size() != alike.now.size()) return false;
        for (size_t i = 0; i < alike.now.size(); ++i) compare_site(*alike.then[i], *alike.now[i]);
        return true;
    }

    void compare_by_function(const Alike& alike) {
        std::map<std::string, Alike> by_function;
        for (const BaselineSite* site : alike.then)
            by_function[site->decisions.empty() ? "" : function_of(site->decisions.data())].then.push_back(site);
        for (const CurrentSite* site : alike.now)
            by_function[listed(*site).empty() ? "" : function_of(listed(*site).front())].now.push_back(site);
        for (const auto& [function, within] : by_function) {
            if (!compare_in_order(within)) compare_unmoved(within);
        }
    }

    void compare_unmoved(const Alike& alike) {
        for (const CurrentSite* now : alike.now) {
            const auto same = std::ranges::lower_bound(alike.then, now->line, {}, &BaselineSite::line);
            if (same != alike.then.end() && (*same)->line == now->line) compare_site(**same, *now);
        }
    }

    void compare_site(const BaselineSite& earlier, const CurrentSite& current) {
        DecisionLists lists{.now = listed(current)};
        for (const BaselineDecision& decision : earlier.decisions) lists.then.push_back(&decision);
        if (form_ == BaselineFile::Form::lcov) {
            // LCOV leaves out what is unmeasured, and that of cstrace 0.1 has only instructions.
            if (compare_lists(lists)) return;
            std::erase_if(lists.now, [](const CurrentDecision& one) {
                return std::ranges::all_of(one.decision->outcomes, &Hits::unmeasured, &Outcome::hits);
            });
            if (!compare_lists(lists)) compare_lists({lists.then, current.instructions});
            return;
        }
        if (form_ == BaselineFile::Form::json_of_decisions) {
            std::ranges::stable_sort(lists.then, {}, &BaselineDecision::column);
            std::ranges::stable_sort(
                lists.now, {}, [](const auto& one) { return std::pair(one.decision->column, one.decision->kind); });
            if (compare_lists(lists)) return;
        }
        // Each copy of the line is compared with the copy that was in the same function.
        for (const auto& [function, copy] : lists.by_function()) compare_lists(copy);
    }

    // Reformatting may split and join lines, and leaves the code as it was. So what is left is paired by address, in
    // each function whose decisions are the same instructions at the same distances.
    void compare_by_code(const std::vector<BaselineSite>& earlier, const std::vector<CurrentSite>& current) {
        DecisionLists all;
        for (const BaselineSite& site : earlier) {
            for (const BaselineDecision& decision : site.decisions) all.then.push_back(&decision);
        }
        const auto is_done = [&](const BaselineDecision* one) { return done_.contains(one); };
        if (std::ranges::all_of(all.then, is_done)) return;
        for (const CurrentSite& site : current) all.now.insert(all.now.end(), listed(site).begin(), listed(site).end());
        std::ranges::stable_sort(all.then, {}, &BaselineDecision::address);
        std::ranges::stable_sort(all.now, {}, [](const CurrentDecision& one) { return one.copy->address; });
        for (const auto& entry : all.by_function()) {
            const DecisionLists& function = entry.second;
            const auto is_same = [&](const BaselineDecision* then, const CurrentDecision& now) {
                return then->address - function.then.front()->address ==
                           now.copy->address - function.now.front().copy->address &&
                       then->instruction == mnemonic_of(now);
            };
            if (std::ranges::equal(function.then, function.now, is_same)) compare_lists(function);
        }
    }

    // Returns whether they are alike enough to be compared.
    bool compare_lists(const DecisionLists& lists) {
        const auto fits = [&](const BaselineDecision* then, const CurrentDecision& now) {
            const size_t size = now.decision->outcomes.size();
            return then->covered.size() == size || (then->covered.size() < size && form_ == BaselineFile::Form::lcov &&
                                                    !now.decision->outcomes.back().hits.missed());
        };
        if (!std::ranges::equal(lists.then, lists.now, fits)) return false;
        for (size_t index = 0; index < lists.now.size(); ++index) {
            if (done_.insert(lists.then[index]).second) compare_decision(*lists.then[index], lists.now[index]);
        }
        return true;
    }

    std::string mnemonic_of(const CurrentDecision& now) { return coverage_.mnemonic_of(*now.copy, disassembler_); }

    void compare_decision(const BaselineDecision& then, const CurrentDecision& now) {
        std::vector<Outcome>& outcomes = now.decision->outcomes;
        // A rebuild may turn a test around, and then one outcome of two is all that can be compared.
        const bool may_be_turned = now.decision->kind != DecisionKind::multiway && now.decision->reached() &&
                                   !now.decision->covered() && std::ranges::count(then.covered, true) == 1 &&
                                   !then.instruction.empty() && then.instruction != mnemonic_of(now);
        for (size_t index = 0; index < then.covered.size(); ++index) {
            Outcome& outcome = outcomes[index ^ (now.copy->inverted ? 1 : 0)];
            if (!then.covered[index] || outcome.hits.unmeasured()) continue;
            ++compared_;
            if (outcome.hits.missed() && !may_be_turned && !std::exchange(outcome.lost, true)) ++lost_;
        }
    }

    const Coverage& coverage_;
    BaselineFile::Form form_;
    disasm::Disassembler disassembler_;
    std::set<const BaselineDecision*> done_;
    uint64_t lost_ = 0;
    uint64_t compared_ = 0;
};

}  // namespace

void CoverageBaseline::compare(Coverage& coverage, const CoverageOptions& options) const {
    BaselineComparison comparison(coverage, earlier_.form);
    std::set<std::string> in_common;
    const auto compare_with = [&](std::string_view name, const std::vector<CurrentSite>& sites) {
        const auto earlier = earlier_.files.find(valid_utf8(name));
        if (earlier == earlier_.files.end()) return false;
        comparison.compare(earlier->second, sites);
        in_common.insert(earlier->first);
        return true;
    };
    for (FileCoverage& file : coverage.files) {
        std::vector<CurrentSite> sites;
        for (LineCoverage& line : file.lines) {
            if (line.decisions.empty() && line.cleanup.empty()) continue;
            sites.push_back(current_site(line.number, file.text_of(line.number),
                                         {&line.decisions, &line.cleanup, &line.range_checks}));
        }
        if (!compare_with(file.name, sites)) compare_with(file.path, sites);
    }
    for (CoveredBinary& binary : coverage.binaries) {
        std::vector<CurrentSite> sites;
        for (BareFunction& function : binary.functions)
            sites.push_back(current_site(0, disasm::demangle(function.name), {&function.decisions}));
        if (!binary.has_lines) compare_with(file_name(binary.path), sites);
    }
    if (in_common.empty()) {
        fail("the baseline {} has no file in common with this report; its first is {}. Give both runs the same --root",
             path_, earlier_.files.begin()->first);
    }

    uint64_t vanished = 0;
    CoverageSources sources(options);
    for (const auto& [name, sites] : earlier_.files) {
        const uint64_t covered = covered_in(sites);
        const bool is_common = in_common.contains(name);
        if (covered == 0 || (!is_common && (options.binaries_are_chosen || sources.find(name) == nullptr))) continue;
        coverage.baseline_outcomes += covered;
        std::error_code ignored;
        if (is_common || !std::filesystem::exists(std::filesystem::path(coverage.root) / name, ignored)) continue;
        vanished += covered;
        coverage.warnings.push_back(fmt::format("{} was covered in the baseline, and is in no binary that ran", name));
    }
    coverage.lost_outcomes = comparison.lost() + vanished;
    coverage.uncompared_outcomes = coverage.baseline_outcomes - comparison.compared() - vanished;
}

}  // namespace cstrace::analysis
