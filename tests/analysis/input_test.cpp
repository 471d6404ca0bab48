#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "analysis/diff/run_comparison.h"
#include "analysis/input/archive_contents.h"
#include "analysis/input/gap_summary.h"
#include "analysis/input/load_profile.h"
#include "analysis/input/trace_info.h"
#include "base/error.h"

namespace cstrace::analysis {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::string released_file(std::string_view name) {
    return fmt::format("{}/tests/formats/0.1/{}", CSTRACE_SOURCE_DIR, name);
}

InputOptions with_released_binaries() { return {.symfs = {released_file("")}}; }

TEST(BinaryChoice, TakesAPathOrAFileNameAndNoPartOfEither) {
    const BinaryChoice choice{{"libc.so.6", "/usr/bin/app"}};
    EXPECT_TRUE(choice.selects("/lib/libc.so.6"));
    EXPECT_TRUE(choice.selects("/usr/bin/app"));
    EXPECT_FALSE(choice.selects("/opt/app"));
    EXPECT_FALSE(choice.selects("/lib/glibc.so.6"));
    EXPECT_TRUE(BinaryChoice{}.selects("/opt/app"));
}

TEST(BinaryChoice, DropsTheOthersAndRefusesANameThatNeverRan) {
    decode::Profile profile{.binaries = {{.path = "/bin/parser"}, {.path = "/lib/libc.so.6"}}};
    EXPECT_THAT([&] { BinaryChoice{{"parsre"}}.apply_to(profile); },
                ThrowsMessage<Error>(HasSubstr("did you mean parser?")));
    BinaryChoice{{"parser"}}.apply_to(profile);
    EXPECT_THAT(profile.binaries, ElementsAre(testing::Field(&decode::BinaryProfile::path, "/bin/parser")));
}

TEST(GapSummary, GivesTheFiveMostFrequentOfACause) {
    tracefile::GapCounts gaps;
    for (uint64_t i = 1; i <= 7; ++i) gaps[{decode::GapCause::missing_code, fmt::format("lib{}", i)}] = i;
    EXPECT_THAT(describe_gaps(gaps), testing::StartsWith("\nmissing-code, 7 gaps: lib7\n"));
    EXPECT_THAT(describe_gaps(gaps), HasSubstr("lib3\n... and 2 more"));
    EXPECT_EQ(describe_gaps({}), "");
}

// Two walks of a thread's trace, with a copy of it in a CPU's fragment of the same sink or of another.
std::vector<std::string> warnings_with_copy_in(size_t route) {
    std::vector<std::string> warnings;
    InputOptions options = with_released_binaries();
    options.on_warning = [&](const std::string& text) { warnings.push_back(text); };
    tracefile::Trace trace = tracefile::open_trace(released_file("tiny.data"));
    trace.routes.push_back(trace.routes.front());
    tracefile::Fragment copy = trace.fragments.front();
    copy.route = route;
    copy.tid.reset();
    trace.fragments.push_back(copy);
    TraceInput input(std::move(trace), options);
    decode::PathListener nobody;
    input.walk(nobody);
    input.walk(nobody);
    return warnings;
}

TEST(TraceInput, WarnsOnceOfAThreadThatMovedBetweenSinksWithNoTimestamps) {
    EXPECT_THAT(warnings_with_copy_in(1), ElementsAre(HasSubstr("(tiny) moved between sinks")));
    EXPECT_THAT(warnings_with_copy_in(0), ElementsAre());
}

TEST(LoadProfile, AddsTracesArchivesAndStoredProfiles) {
    const decode::Profile stored = load_profile({released_file("tiny.json")}, with_released_binaries());
    ASSERT_EQ(stored.binaries.size(), 1U);
    EXPECT_NE(stored.binaries[0].image, nullptr);

    int traces = 0;
    const decode::Profile total =
        load_profile({released_file("tiny.data"), released_file("tiny.json"), released_file("tiny.cstrace")},
                     with_released_binaries(), [&](TraceInput&, decode::Profile&) { ++traces; });
    EXPECT_EQ(total.instructions, 3 * stored.instructions);
    EXPECT_EQ(total.binaries.size(), 1U);
    EXPECT_EQ(traces, 2);
}

TEST(TraceInput, CallsBackAndPrintsNothing) {
    InputOptions options = with_released_binaries();
    std::vector<std::string> notes;
    std::vector<bool> finished;
    options.verify = true;
    options.on_note = [&](const std::string& note) { notes.push_back(note); };
    options.on_progress = [&](uint64_t done, uint64_t total) { finished.push_back(done == total); };
    tracefile::Trace trace = tracefile::open_trace(released_file("tiny.data"));
    trace.notes = {"a note"};

    testing::internal::CaptureStdout();
    testing::internal::CaptureStderr();
    TraceInput(std::move(trace), options).count();
    EXPECT_EQ(testing::internal::GetCapturedStdout() + testing::internal::GetCapturedStderr(), "");
    EXPECT_THAT(notes, ElementsAre("a note"));
    ASSERT_FALSE(finished.empty());
    EXPECT_TRUE(finished.back());
}

TEST(TraceInput, RefusesAStoredProfileAndZeroJobs) {
    EXPECT_THAT([] { TraceInput(released_file("tiny.json"), {}); },
                ThrowsMessage<Error>(HasSubstr("is a stored profile")));
    EXPECT_THAT([] { TraceInput(released_file("tiny.data"), {.jobs = 0}); }, ThrowsMessage<Error>(HasSubstr("--jobs")));
}

TEST(TraceInput, ATraceWithNoCodeCanBeExplainedButNotCounted) {
    tracefile::Trace trace = tracefile::open_trace(released_file("tiny.data"));
    for (tracefile::SideBand& record : trace.side_band) {
        if (auto* mapping = std::get_if<tracefile::Mapping>(&record)) mapping->path = "/nowhere/absent";
    }
    TraceInput input(std::move(trace), {});
    EXPECT_THAT([&] { input.count(); },
                ThrowsMessage<Error>(HasSubstr("none of the code that they refer to was found")));
    const TraceInfo info = gather_info(input);
    EXPECT_FALSE(info.complete());
    EXPECT_THAT(info.missing, ElementsAre(testing::Field(&TraceInfo::MissingBinary::path, "/nowhere/absent")));
}

TEST(ArchiveContents, HoldsTheBinaryThatRanAndAsksForNoVdso) {
    TraceInput input(released_file("tiny.data"), with_released_binaries());
    const ArchiveContents contents = choose_archive_contents(input, [] {
        ADD_FAILURE();
        return EmbeddedCode{};
    });
    EXPECT_THAT(contents.code, ElementsAre(testing::Key(testing::EndsWith("tiny"))));
    EXPECT_TRUE(contents.gaps.empty());
}

TEST(RunComparison, ATraceAndItsArchiveTookTheSamePath) {
    TraceInput a(released_file("tiny.data"), with_released_binaries()), b(released_file("tiny.cstrace"), {});
    const RunComparison comparison = compare_runs(a, b);
    EXPECT_TRUE(comparison.same());
    EXPECT_EQ(comparison.threads.size(), 1U);
    EXPECT_TRUE(comparison.count_differences.empty());
}

}  // namespace

}  // namespace cstrace::analysis
