#include <fcntl.h>

#include <filesystem>

#include "tracefile/recording.h"

namespace cstrace::tracefile {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr uint64_t one_second = 1'000'000'000;

RecordingStart first_part() {
    RecordingStart start = four_cpus();
    start.part = 1;
    start.workload_pids = {100};
    return start;
}

Mapping code_at(int32_t pid, uint64_t start, std::string path) {
    return {.pid = pid, .tid = pid, .start = start, .size = 0x1000, .path = std::move(path), .build_id = "abcd"};
}

// Each as "PID PATH".
std::vector<std::string> mappings_in(const Trace& trace) {
    std::vector<std::string> mappings;
    for (const SideBand& record : trace.side_band) {
        if (const auto* mapping = std::get_if<Mapping>(&record))
            mappings.push_back(std::to_string(mapping->pid) + " " + mapping->path);
    }
    return mappings;
}

Trace next_part(Recording& recording, uint64_t time, uint64_t oldest_trace = UINT64_MAX) {
    const std::string path = recording.folder.path() + "/next.data";
    recording.writer.write(ThreadSeen{100, 100, "server"}, {.time = time});
    recording.writer.finish();
    recording.writer.begin_next_part({path}, oldest_trace);
    recording.writer.finish();
    return open_trace(path);
}

TEST(Parts, ALaterOneHasOnlyTheCodeOfProcessesThatExist) {
    Recording recording(first_part());
    PerfWriter& writer = recording.writer;
    writer.write(code_at(100, 0x1000, "/replaced"), {.time = 1});
    writer.write(code_at(100, 0x1000, "/server"), {.time = 2});
    writer.write(Fork{101, 101, 100, 100}, {.time = 3});
    writer.write(Fork{102, 102, 100, 100}, {.time = 4});
    writer.write(ThreadSeen{102, 102, "helper", true}, {.time = 5});
    writer.write(code_at(102, 0x5000, "/helper"), {.time = 6});
    writer.write(Fork{103, 103, 100, 100}, {.time = 7});
    writer.write_exit({103, 103, 100, 100}, {.time = 8});
    writer.write(code_at(200, 0x1000, "/stranger"), {.time = 9});

    const Trace trace = next_part(recording, 5 * one_second);
    EXPECT_THAT(mappings_in(trace), ElementsAre("100 /server", "101 /server", "102 /helper", "200 /stranger"));
    EXPECT_THAT(trace.origin.workload_pids, ElementsAre(100, 101, 102));
    EXPECT_EQ(trace.origin.part, 2);
}

TEST(Parts, CodeThatLateTraceMayNeedIsKept) {
    Recording recording(first_part());
    recording.writer.write(code_at(100, 0x1000, "/old"), {.time = 1});
    recording.writer.write(code_at(100, 0x1000, "/new"), {.time = 20});
    EXPECT_THAT(mappings_in(next_part(recording, 5 * one_second, 10)), ElementsAre("100 /old", "100 /new"));
    EXPECT_THAT(mappings_in(next_part(recording, 6 * one_second)), ElementsAre("100 /new"));
}

TEST(Parts, TheyDoNotGrowWithTheProcessesThatHaveComeAndGone) {
    Recording recording(first_part());
    recording.writer.write(code_at(100, 0x1000, "/server"), {.time = 1});
    std::vector<uint64_t> sizes;
    for (uint64_t part = 1; part <= 3; ++part) {
        for (int32_t i = 0; i < 1000; ++i) {
            const int32_t pid = static_cast<int32_t>(1000 * part) + i;
            recording.writer.write(Fork{pid, pid, 100, 100}, {.time = 10 * part * one_second});
            recording.writer.write_exit({pid, pid, 100, 100}, {.time = 10 * part * one_second + 1});
        }
        next_part(recording, (10 * part + 5) * one_second);
        sizes.push_back(recording.writer.file_bytes());
    }
    EXPECT_THAT(sizes, testing::Each(sizes.front()));
}

TEST(Stream, ItIsWholeOnlyWithItsLastRecord) {
    const TemporaryFolder folder;
    const std::string path = folder.path() + "/stream";
    const Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT, 0600));
    RecordingStart start = four_cpus();
    start.form = FileForm::stream;
    PerfWriter writer(Destination{"the pipe", file.get()}, start);
    writer.finish_round();
    EXPECT_EQ(std::filesystem::file_size(path), 0);

    writer.start();
    writer.write_aux(0, 16, 0, {100, 100, 1, 0});
    writer.write_trace({.cpu = 0}, as_bytes("sixteen letters."));
    writer.finish_round();
    EXPECT_THAT(losses_of(open_trace(path)), ElementsAre("incomplete-file: "));
    writer.finish();
    EXPECT_THAT(losses_of(open_trace(path)), IsEmpty());
    EXPECT_THAT(contents_of(open_trace(path)), ElementsAre("sixteen letters."));
}

}  // namespace
}  // namespace cstrace::tracefile
