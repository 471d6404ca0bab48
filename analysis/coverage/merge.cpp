// Copies of a decision have the same line and column. That alone does not make them one, since all the tests of a macro
// have the position of its name, and it does not pair their outcomes, since a compiler turns a test around to suit the
// layout of each copy. So outcomes are paired by where they lead, and failing that by the condition that they test.
#include "analysis/coverage/merge.h"

#include <algorithm>

#include "base/text.h"

namespace cstrace::analysis {
namespace {

enum class Pairing : uint8_t { none, same, inverted };

// The copies that have been found to be one. The first gives the order of the outcomes.
struct MergedDecision {
    FoundDecision first;
    uint64_t latest_instance = 0;

    void add(const FoundDecision& copy, Pairing pairing) {
        const size_t flip = pairing == Pairing::inverted ? 1 : 0;
        for (size_t index = 0; index < copy.decision.outcomes.size(); ++index) {
            Outcome& outcome = first.decision.outcomes[index ^ flip];
            outcome.hits.add(copy.decision.outcomes[index].hits);
            if (outcome.next_line == 0) outcome.next_line = copy.decision.outcomes[index].next_line;
        }
        for (DecisionCopy one : copy.decision.copies) {
            one.inverted ^= flip != 0;
            first.decision.copies.push_back(one);
        }
        latest_instance = copy.instance;
    }
};

bool is_multiway(const FoundDecision& found) { return found.decision.kind == DecisionKind::multiway; }

// Whether some place lies on both those paths, and on neither of the other two.
bool lead_alike(const FoundDecision& one, size_t side, const FoundDecision& other, size_t other_side) {
    const auto is_on = [](const FoundDecision::Path& path, auto place) { return std::ranges::count(path, place) != 0; };
    return std::ranges::any_of(one.paths[side], [&](auto place) {
        return is_on(other.paths[other_side], place) && !is_on(one.paths[side ^ 1], place) &&
               !is_on(other.paths[other_side ^ 1], place);
    });
}

// At least `sides` of the outcomes must lead alike, and none the opposite way.
Pairing pair_by_paths(const FoundDecision& one, const FoundDecision& other, int sides) {
    const int same = int{lead_alike(one, 0, other, 0)} + int{lead_alike(one, 1, other, 1)};
    const int inverted = int{lead_alike(one, 0, other, 1)} + int{lead_alike(one, 1, other, 0)};
    if (same >= sides && inverted == 0) return Pairing::same;
    return inverted >= sides && same == 0 ? Pairing::inverted : Pairing::none;
}

Pairing pair_by_test(const FoundDecision& one, const FoundDecision& other) {
    if (one.test == other.test) return Pairing::same;
    return one.test == other.test.inverse() ? Pairing::inverted : Pairing::none;
}

// How sure it must be that two decisions are one, before their outcomes are paired.
enum class Kinship : uint8_t {
    unknown,  // they have the same position, as others do too
    certain,  // each is the only one there, or they stand in the same place in two equal lists
};

Pairing pair_outcomes(const FoundDecision& one, const FoundDecision& other, Kinship kinship) {
    if (is_multiway(one) || is_multiway(other)) {
        const bool alike = is_multiway(one) && is_multiway(other) && one.shape == other.shape &&
                           one.decision.outcomes.size() == other.decision.outcomes.size();
        return alike && (kinship == Kinship::certain || !one.shape.empty()) ? Pairing::same : Pairing::none;
    }
    if (kinship == Kinship::certain) {
        const Pairing pairing = pair_by_paths(one, other, 1);
        return pairing != Pairing::none ? pairing : pair_by_test(one, other);
    }
    const bool are_conditions =
        one.decision.kind == DecisionKind::condition && other.decision.kind == DecisionKind::condition;
    if (!are_conditions) return pair_by_paths(one, other, 2);
    return one.may_have_twin && other.may_have_twin && one.shape == other.shape ? pair_by_test(one, other)
                                                                                : Pairing::none;
}

// So that a line with thousands of copies that all differ does not take quadratic time.
constexpr size_t most_candidates = 64;

// The decisions at one position in one copy of a function. A loop's test, for example, is copied ahead of the loop.
std::vector<FoundDecision> merge_twins(std::span<FoundDecision> copies) {
    std::vector<MergedDecision> merged;
    for (FoundDecision& copy : copies) {
        Pairing pairing = Pairing::none;
        for (MergedDecision& twin : std::span(merged).first(std::min(merged.size(), most_candidates))) {
            if (!copy.may_have_twin || !twin.first.may_have_twin) continue;
            if (copy.decision.column == 0 && copy.discriminator != twin.first.discriminator) continue;
            pairing = pair_outcomes(twin.first, copy, Kinship::unknown);
            if (pairing == Pairing::none) continue;
            twin.add(copy, pairing);
            break;
        }
        if (pairing == Pairing::none) merged.push_back({std::move(copy)});
    }
    std::vector<FoundDecision> distinct;
    distinct.reserve(merged.size());
    for (MergedDecision& one : merged) distinct.push_back(std::move(one.first));
    return distinct;
}

// Merges the decisions at one position, one copy of their function after another.
class PositionMerger {
public:
    void add_instance(std::vector<FoundDecision> copies) {
        Layout layout;
        for (const FoundDecision& copy : copies)
            layout.emplace_back(copy.decision.kind, copy.test.subject, copy.test.code);
        const auto [known, is_new] = by_layout_.try_emplace(std::move(layout));
        const bool is_alone = copies.size() == 1 && merged_.size() == 1;
        for (size_t index = 0; index < copies.size(); ++index) {
            FoundDecision& copy = copies[index];
            size_t target = is_new ? 0 : known->second[index];
            if (!((!is_new || is_alone) && join(target, copy, Kinship::certain))) {
                const size_t end = std::min(merged_.size(), most_candidates);
                for (target = 0; target < end && !join(target, copy, Kinship::unknown);) ++target;
                if (target == end) {
                    target = merged_.size();
                    const uint64_t instance = copy.instance;
                    merged_.push_back({std::move(copy), instance});
                }
            }
            if (is_new) known->second.push_back(target);
        }
    }

    std::vector<MergedDecision> finish() { return std::move(merged_); }

private:
    using Layout = std::vector<std::tuple<DecisionKind, disasm::ConditionTest::Subject, uint8_t>>;

    bool join(size_t target, const FoundDecision& copy, Kinship kinship) {
        MergedDecision& merged = merged_[target];
        if (merged.latest_instance == copy.instance) return false;
        const Pairing pairing = pair_outcomes(merged.first, copy, kinship);
        if (pairing != Pairing::none) merged.add(copy, pairing);
        return pairing != Pairing::none;
    }

    std::vector<MergedDecision> merged_;
    std::map<Layout, std::vector<size_t>> by_layout_;  // where the decisions of the first copy with this layout went
};

// Calls `visit` with each run of `found` that has the same `key`.
template <typename Key, typename Visit>
void for_each_run(std::span<FoundDecision> found, Key key, Visit visit) {
    for (auto first = found.begin(), end = first; first != found.end(); first = end) {
        end = std::find_if(first, found.end(), [&](const FoundDecision& one) { return key(one) != key(*first); });
        visit(std::span(first, end));
    }
}

std::vector<MergedDecision> merge_by_source(std::vector<FoundDecision>& found) {
    const auto position = [](const FoundDecision& one) { return std::pair(one.role, one.decision.column); };
    const auto instance = [](const FoundDecision& one) { return one.instance; };
    std::ranges::stable_sort(found, {}, [&](const FoundDecision& one) {
        return std::tuple(position(one), one.instance, one.discriminator);
    });
    std::vector<MergedDecision> all;
    for_each_run(found, position, [&](std::span<FoundDecision> at_position) {
        PositionMerger merger;
        for_each_run(at_position, instance, [&](auto copies) { merger.add_instance(merge_twins(copies)); });
        for (MergedDecision& merged : merger.finish()) all.push_back(std::move(merged));
    });
    return all;
}

// Programs that link one static library each hold its instructions. Two builds of one program stay apart.
std::vector<MergedDecision> merge_by_object_code(std::vector<FoundDecision>& found,
                                                 const std::vector<CoveredBinary>& binaries) {
    const auto place = [](const FoundDecision& one) {
        const DecisionCopy& copy = one.decision.copies.front();
        return std::tuple(one.role, copy.function, copy.offset, one.decision.column, one.test.code);
    };
    const auto program = [&](const FoundDecision& one) {
        return file_name(binaries[one.decision.copies.front().binary].path);
    };
    std::ranges::stable_sort(found, {}, place);
    std::vector<MergedDecision> all;
    for (FoundDecision& copy : found) {
        const bool is_shared = !all.empty() && !copy.decision.copies.front().function.empty() &&
                               place(all.back().first) == place(copy) && program(all.back().first) != program(copy) &&
                               pair_outcomes(all.back().first, copy, Kinship::certain) == Pairing::same;
        is_shared ? all.back().add(copy, Pairing::same) : all.push_back({std::move(copy)});
    }
    return all;
}

}  // namespace

void merge_decisions(std::vector<FoundDecision> found, const std::vector<CoveredBinary>& binaries, CoverageView view,
                     LineCoverage& line) {
    // By function and offset, so that the order of linking does not choose which copy comes first.
    const auto place = [](const FoundDecision& one) {
        const DecisionCopy& copy = one.decision.copies.front();
        return std::tuple(copy.function, copy.offset, copy.binary, copy.address);
    };
    std::ranges::sort(found, {}, place);
    std::map<uint64_t, uint64_t> renumbered;
    for (FoundDecision& one : found)
        one.instance = renumbered.try_emplace(one.instance, renumbered.size()).first->second;

    std::vector<MergedDecision> all =
        view == CoverageView::source ? merge_by_source(found) : merge_by_object_code(found, binaries);
    std::ranges::stable_sort(all, {}, [&](const MergedDecision& one) { return place(one.first); });
    for (MergedDecision& merged : all) {
        using enum FoundDecision::Role;
        const FoundDecision::Role role = merged.first.role;
        (role == counted   ? line.decisions
         : role == cleanup ? line.cleanup
                           : line.range_checks)
            .push_back(std::move(merged.first.decision));
    }
}

}  // namespace cstrace::analysis
