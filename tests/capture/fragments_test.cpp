#include "capture/coresight/fragments.h"

#include <gmock/gmock.h>

#include "base/byte_writer.h"

namespace cstrace::capture {
namespace {

using testing::ElementsAre;

TEST(Fragments, OnlyOneAsLargeAsTheSinkIsFlaggedAsWrapped) {
    constexpr size_t record_size = sizeof(perf_event_header) + sizeof(AuxRecord);
    ByteWriter written;
    written.put(perf_event_header{PERF_RECORD_AUX, 0, record_size}, AuxRecord{0, 4080, 0});
    written.put(perf_event_header{PERF_RECORD_AUX, 0, record_size}, AuxRecord{4080, 4096, 0});
    written.put(perf_event_header{PERF_RECORD_LOST, 0, record_size}, AuxRecord{0, 5000, 0});
    std::vector<uint8_t> records(written.bytes().begin(), written.bytes().end());
    flag_full_fragments(records, 4096);
    const auto flags = [&](size_t index) { return load<uint64_t>(&records[(index + 1) * record_size - 8]); };
    EXPECT_THAT((std::array{flags(0), flags(1), flags(2)}), ElementsAre(0, PERF_AUX_FLAG_TRUNCATED, 0));
}

// By the CoreSight architecture's frame format: ID 0x10, a context packet for thread 0x012345, then the null ID.
TEST(Fragments, AThreadIdIsFoundThroughTheFraming) {
    const std::vector<uint8_t> frame{0x21, 0x81, 0xb0, 0x45, 0x22, 0x01, 0x00, 0x04, 0x01, 0, 0, 0, 0, 0, 0, 0x04};
    const FrameContents contents = read_frames(frame);
    EXPECT_THAT(contents.trace_ids, ElementsAre(0, 0x10));
    EXPECT_TRUE(names_thread(contents.data, 0x012345));
    EXPECT_FALSE(names_thread(contents.data, 0x012245));
}

}  // namespace
}  // namespace cstrace::capture
