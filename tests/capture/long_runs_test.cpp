#include <gmock/gmock.h>

#include <future>

#include "capture/durations.h"
#include "capture/emulator/file.h"
#include "capture/output/trace_output.h"
#include "capture/snapshot/open_calls.h"
#include "tracefile/perf/reader.h"

namespace cstrace::capture {
namespace {

using namespace std::chrono_literals;

TEST(Durations, TheyNeedAUnit) {
    EXPECT_EQ(parse_duration("50us"), 50us);
    EXPECT_EQ(parse_duration(" 1.5 MS "), 1500us);
    EXPECT_EQ(parse_duration("2µs"), 2us);
    for (const char* text : {"", "5", "ms", "-1s", "0s", "nans", "1e9s", "5 m"})
        EXPECT_EQ(parse_duration(text), std::nullopt);
    EXPECT_EQ(duration_text(1250us), "1.25 ms");
}

TEST(OpenCalls, RecursiveCallsAreTimedApart) {
    OpenCalls calls;
    calls.enter({.entry = 4, .stack_pointer = 900, .return_address = 40, .time = 10});
    calls.enter({.entry = 4, .stack_pointer = 800, .return_address = 8, .time = 20});
    EXPECT_EQ(calls.leave(800, 25), 5);
    EXPECT_EQ(calls.leave(900, 40), 30);
    EXPECT_EQ(calls.leave(900, 50), std::nullopt);
}

TEST(OpenCalls, ACallThatWasLeftByAnExceptionDoesNotMakeTheNextOneSlow) {
    OpenCalls calls;
    calls.enter({.entry = 4, .stack_pointer = 900, .return_address = 40, .time = 10});
    EXPECT_EQ(calls.enter({.entry = 4, .stack_pointer = 900, .return_address = 40, .time = 1000}), 1);
    EXPECT_EQ(calls.leave(900, 1001), 1);
}

TEST(OpenCalls, AJumpToASplitOffPartContinuesTheCall) {
    OpenCalls calls;
    calls.enter({.entry = 4, .stack_pointer = 900, .return_address = 40, .time = 10});
    EXPECT_EQ(calls.enter({.entry = 400, .stack_pointer = 900, .return_address = 40, .time = 90}), 0);
    EXPECT_EQ(calls.leave(900, 100), 90);
}

TEST(Reduction, APartThatCannotBeCountedInTimeIsAGapInTheNext) {
    std::promise<void> may_go_on;
    std::vector<size_t> losses;
    const auto count = [&, go = may_go_on.get_future().share()](const Descriptor& part) {
        go.wait();
        const auto read = tracefile::read_perf_data(std::make_shared<const MappedFile>(part, "part"), "part");
        losses.push_back(std::get<tracefile::Trace>(read).losses.size());
    };
    const RecordRequest request{.destination = Reduction{count}};
    PartQueue queue(std::get<Reduction>(request.destination));
    TraceOutput output(request, describe_emulation(false), &queue);
    const auto finish_file = [&] {
        tracefile::RecordingEnd end;
        output.add_losses(end);
        output.writer().finish(end);
    };
    for (int part = 1; part <= 3; ++part) {
        finish_file();
        output.next_part();
    }
    may_go_on.set_value();
    finish_file();
    output.close();
    queue.finish();
    EXPECT_THAT(losses, testing::ElementsAre(0, 2));
}

}  // namespace
}  // namespace cstrace::capture
