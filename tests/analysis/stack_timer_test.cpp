#include "analysis/calls/stack_timer.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

namespace cstrace::analysis {
namespace {

using testing::ElementsAre;

// Notes each change with its running, off-CPU and paused time.
class StackTimerTest : public testing::Test, public TimedStackListener {
public:
    void on_enter(uint32_t /*function*/, Entry /*entry*/, const Spent& now) override { note("enter", now); }
    void on_leave(const Spent& now) override { note("leave", now); }
    void on_wait(const Wait& wait, const Spent& /*before*/) override {
        log.push_back(fmt::format("{} {}", wait.cause, wait.length));
    }

    // Two ticks an instruction, up to instruction 100 at tick 1,200.
    void SetUp() override {
        timer.on_timestamp(1000, 0);
        timer.on_timestamp(1200, 100);
    }

    tracefile::Trace trace;
    Timing timing{trace};
    StackTimer timer{timing, *this};
    std::vector<std::string> log;

private:
    void note(std::string_view what, const Spent& now) {
        log.push_back(fmt::format("{} {}/{}/{}", what, now.running, now.off_cpu, now.paused));
    }
};

TEST_F(StackTimerTest, SpreadsTimeOverTheInstructionsBetweenTimestamps) {
    timer.on_enter(1, Entry::call, 125);
    timer.on_timestamp(1200, 130);  // the counter has not ticked
    timer.on_leave(150);
    timer.on_timestamp(1600, 200);
    EXPECT_THAT(log, ElementsAre("enter 300/0/0", "leave 400/0/0"));
    EXPECT_EQ(timing.resolution().usual, 300);
    EXPECT_EQ(timing.resolution().coarsest, 400);
}

TEST_F(StackTimerTest, AnInterruptIsNotRunningTime) {
    timer.on_exception({.name = "IRQ"}, 110);
    timer.on_timestamp(1250, 110);
    timer.on_trace_on(110);
    timer.on_timestamp(9250, 110);
    timer.on_leave(120);
    timer.on_timestamp(9260, 120);
    EXPECT_THAT(log, ElementsAre("IRQ 8000", "leave 260/8000/0"));
}

TEST_F(StackTimerTest, AWaitWithNoTimestampsAroundItGetsWhatTheUsualPaceLeaves) {
    timer.on_switch_in(false, 110);
    timer.on_leave(120);
    timer.on_timestamp(9240, 120);
    EXPECT_THAT(log, ElementsAre("context switch 8000", "leave 240/8000/0"));
}

TEST_F(StackTimerTest, APauseIsApartUnlessASystemCallMayHaveSlept) {
    timer.on_exception({.name = "IRQ"}, 100);
    timer.on_switch_in(true, 100);
    timer.on_trace_on(100);
    timer.on_timestamp(2200, 100);
    timer.on_exception({.kind = etm::ExceptionKind::system_call, .name = "system call"}, 110);
    timer.on_switch_in(true, 110);
    timer.on_leave(120);
    timer.on_timestamp(2740, 120);
    EXPECT_THAT(log, ElementsAre("IRQ 1000", "system call 500", "leave 240/500/1000"));
}

TEST_F(StackTimerTest, TimeBetweenTwoFilteredCallsBelongsToNeither) {
    timer.on_trace_on(100);
    timer.on_timestamp(2200, 100);
    timer.on_leave(100);
    timer.on_enter(1, Entry::call, 100);
    timer.finish();
    EXPECT_THAT(log, ElementsAre("leave 200/0/0", "untraced code 1000", "enter 200/1000/0"));
}

TEST_F(StackTimerTest, AWaitOutlastsAFullQueue) {
    timer.on_trace_on(101);
    for (uint64_t clock = 102; clock <= 100'100; ++clock) timer.on_enter(1, Entry::call, clock);
    EXPECT_FALSE(log.empty());
    timer.on_timestamp(1200 + 200'000 + 7000, 100'100);
    EXPECT_EQ(log.back(), "enter 200200/7000/0");
}

}  // namespace
}  // namespace cstrace::analysis
