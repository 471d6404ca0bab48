#include <gmock/gmock.h>

#include "analysis/coverage/gates.h"
#include "base/error.h"

namespace cstrace::analysis {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::vector<std::string> gate_failures(const Coverage& coverage, const CoverageGates& gates) {
    std::vector<std::string> messages;
    for (const GateFinding& finding : apply_gates(coverage, gates)) {
        if (finding.severity == GateFinding::Severity::failure) messages.push_back(finding.message);
    }
    return messages;
}

TEST(CoverageGates, PassAtTheThresholdAndFailJustAboveIt) {
    const Coverage coverage{.totals = {.lines = {29, 100}, .branches = {2, 3}}};
    EXPECT_THAT(gate_failures(coverage, {.line = 29, .branch = 200.0 / 3}), IsEmpty());
    EXPECT_THAT(gate_failures(coverage, {.line = 29.01, .branch = 66.7}),
                ElementsAre(HasSubstr("line coverage is 29.0% (29 of 100)"), HasSubstr("66.6% (2 of 3)")));
}

TEST(CoverageGates, UnmeasuredIsNotCoveredUnlessItIsIgnored) {
    Coverage coverage{.files = {{.functions = {{"ran", 1, {3}}, {"folded", 5, {.cause = UnmeasuredCause::folded}}}}}};
    add_up(coverage);
    EXPECT_THAT(gate_failures(coverage, {.function = 51}), ElementsAre(HasSubstr("(1 of 2)")));
    coverage.unmeasured_policy = UnmeasuredPolicy::ignored;
    add_up(coverage);
    EXPECT_THAT(gate_failures(coverage, {.function = 100}), IsEmpty());
    EXPECT_EQ(coverage.totals.functions.ignored, 1);
}

TEST(CoverageGates, AFifthOfTheBaselineMayGoUncompared) {
    const CoverageGates gates{.regression_baseline = "base.json"};
    EXPECT_THAT(gate_failures({.lost_outcomes = 0, .baseline_outcomes = 100, .uncompared_outcomes = 20}, gates),
                IsEmpty());
    EXPECT_THAT(gate_failures({.lost_outcomes = 0, .baseline_outcomes = 100, .uncompared_outcomes = 21}, gates),
                ElementsAre(HasSubstr("21 of the 100")));
}

TEST(CoverageGates, TakeOnlyPercentages) { EXPECT_THROW(check_gate_options({.branch = 100.5}), Error); }

TEST(CoverageGates, AnAbsentBinaryFailsAnyGateAndIsOtherwiseAWarning) {
    const Coverage coverage{.absent_binaries = {"libgone.so"}};
    EXPECT_EQ(apply_gates(coverage, {}).size(), 1);
    EXPECT_THAT(gate_failures(coverage, {}), IsEmpty());
    EXPECT_THAT(gate_failures(coverage, {.line = 0}), ElementsAre(HasSubstr("libgone.so")));
    EXPECT_THAT(gate_failures(coverage, {.regression_baseline = "base.json"}), ElementsAre(HasSubstr("libgone.so")));
}

TEST(CoverageGates, AFilterFailsOnlyRequireComplete) {
    const Coverage coverage{.filtered = true};
    EXPECT_THAT(gate_failures(coverage, {.line = 0}), IsEmpty());
    EXPECT_THAT(gate_failures(coverage, {.require_complete = true}), ElementsAre(HasSubstr("address filter")));
}

TEST(CoverageGates, LostOutcomesFailOnlyTheRegressionGate) {
    const Coverage coverage{.lost_outcomes = 2};
    EXPECT_THAT(gate_failures(coverage, {}), IsEmpty());
    EXPECT_THAT(gate_failures(coverage, {.regression_baseline = "base.json"}),
                ElementsAre("base.json covered 2 branch outcomes that this run does not"));
}

}  // namespace
}  // namespace cstrace::analysis
