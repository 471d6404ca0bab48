#include "capture/coresight/stopped_sinks.h"

#include <gtest/gtest.h>

namespace cstrace::capture {
namespace {

using SinkEvent = StoppedSinks::Event::Kind;

// Thread 10 leaves CPU 0 and copies the sink out at 5 ms. Thread `tid` comes onto CPU 1 at `time`.
StoppedSinks after_handover(uint64_t time, pid_t tid) {
    StoppedSinks sinks;
    sinks.add({{SinkEvent::switch_in, 1'000'000, 7, 0, 10},
               {SinkEvent::switch_out, 4'900'000, 7, 0, 10},
               {SinkEvent::copy, 5'000'000, 7, 0, 10},
               {SinkEvent::switch_in, time, 7, 1, tid}});
    return sinks;
}

TEST(StoppedSinks, AStartDuringACopyIsSuspect) {
    EXPECT_EQ(after_handover(4'950'000, 11).suspects(), std::set<size_t>{7});
    EXPECT_EQ(after_handover(5'010'000, 11).suspects(), std::set<size_t>{7});
}

TEST(StoppedSinks, ALaterStartOrAThreadThatMovesIsNot) {
    EXPECT_TRUE(after_handover(6'000'000, 11).suspects().empty());
    EXPECT_TRUE(after_handover(5'010'000, 10).suspects().empty());
}

TEST(StoppedSinks, ASinkStaysOffUntilItsLastUserLeaves) {
    StoppedSinks sinks = after_handover(5'010'000, 11);
    sinks.add({{SinkEvent::switch_in, 6'000'000, 7, 2, 12}, {SinkEvent::switch_out, 7'000'000, 7, 1, 11}});
    EXPECT_EQ(sinks.suspects(), std::set<size_t>{7});
    sinks.add({{SinkEvent::switch_out, 8'000'000, 7, 2, 12},
               {SinkEvent::copy, 8'100'000, 7, 2, 12},
               {SinkEvent::switch_in, 9'000'000, 7, 1, 11}});
    EXPECT_TRUE(sinks.suspects().empty());
}

}  // namespace
}  // namespace cstrace::capture
