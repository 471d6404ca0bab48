#include "recording.h"

namespace cstrace::tracefile {
namespace {

// The driver of an UltraSoc SMB keeps the newest bytes that fit, and the space in an AUX ring is its size less one.
TEST(SmbFragment, CutInMidFrameKeepsItsLastWholeFrames) {
    const std::string whole = std::string(16, 'b') + std::string(16, 'c');
    const std::string trace = std::string(15, 'a') + whole;
    Recording recording;
    recording.start(3, 100);
    recording.writer.write_aux(0, trace.size(), PERF_AUX_FLAG_TRUNCATED, recording.now(3));
    recording.writer.write_trace({.cpu = 3}, as_bytes(trace));
    const Trace read = recording.read();
    EXPECT_THAT(contents_of(read), testing::ElementsAre(whole));
    EXPECT_THAT(losses_of(read), testing::ElementsAre(testing::StartsWith("wrapped")));
}

}  // namespace
}  // namespace cstrace::tracefile
