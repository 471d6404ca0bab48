#include <rapidcheck.h>

#include "recording.h"
#include "tracefile/perf/format.h"
#include "tracefile/perf/sink_map.h"

namespace cstrace::tracefile {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

TEST(SinkHash, MatchesWhatLinuxShowsInSysfs) {
    EXPECT_EQ(sink_hash("tmc_etf0"), 0x97979549);
    EXPECT_EQ(sink_hash("tmc_etr0"), 0xa6509eae);
    EXPECT_EQ(sink_hash("coresight-tmc-etr"), 0xa61eb707);
}

TEST(DriverRace, IsNotSeenWhenTheLastToLeaveCopies) {
    EXPECT_THAT(losses_of(Recording().start(0, 101).start(1, 102).switch_out(0).switch_out(1).copy(1).read()),
                IsEmpty());
}

TEST(DriverRace, IsSeenWhenCpusLeaveTogetherAndNoneCopies) {
    EXPECT_THAT(losses_of(Recording().start(0, 101).start(1, 102).switch_out(0).exit(1).read()),
                ElementsAre(HasSubstr("driver-race: CPUs stopped together")));
}

TEST(DriverRace, ExplainsAnEmptyRecordingBetterThanTheRecorderCould) {
    const auto why_empty = [](Recording& recording) {
        recording.writer.finish({.why_empty = "Nothing ran."});
        return open_trace(recording.path).why_empty;
    };
    EXPECT_THAT(why_empty(Recording().start(0, 101).start(1, 102).switch_out(0).exit(1)),
                HasSubstr("shared tmc_etr0 and probably stopped together"));
    EXPECT_EQ(why_empty(Recording().start(0, 101).exit(0)), "Nothing ran.");
    RecordingStart filtered = four_cpus();
    filtered.filtered = true;
    EXPECT_EQ(why_empty(Recording(filtered).start(0, 101).start(1, 102).switch_out(0).exit(1)), "Nothing ran.");
}

TEST(DriverRace, IsSeenWhenACpuStartsDuringACopy) {
    const auto started = ElementsAre(HasSubstr("driver-race: A CPU started"));
    EXPECT_THAT(losses_of(Recording().start(0, 101).switch_out(0).start(1, 102).copy(0).switch_out(1).read()), started);
    EXPECT_THAT(losses_of(Recording().start(0, 101).switch_out(0).start(1, 102).switch_out(1).copy(0).read()), started);
    EXPECT_THAT(losses_of(Recording().start(0, 101).start(1, 102).copy(0).exit(0).read()), started);
}

TEST(DriverRace, NeedsASharedSink) {
    EXPECT_THAT(losses_of(Recording().start(0, 101).start(3, 102).switch_out(0).copy(0).exit(3).read()), IsEmpty());
}

TEST(DriverRace, NeedsTaskEvents) {
    RecordingStart start = four_cpus();
    start.binding = EventBinding::cpus;
    EXPECT_THAT(losses_of(Recording(start).start(0, 101).start(1, 102).switch_out(0).copy(0).read()), IsEmpty());
}

TEST(DriverRace, IsNotSeenWhenTheRecorderDisablesRunningThreads) {
    EXPECT_THAT(losses_of(Recording().start(0, 101).start(1, 102).copy(1).switch_out(0).switch_out(1).read()),
                IsEmpty());
}

TEST(DriverRace, ARepeatedFragmentIsCountedOnce) {
    const Trace trace = Recording().start(0, 101).switch_out(0).start(1, 102).copy(0).switch_out(1).copy(1).read();
    EXPECT_THAT(contents_of(trace), SizeIs(1));
    EXPECT_THAT(losses_of(trace), Contains(HasSubstr("old contents again")));
}

TEST(DriverRace, EqualFragmentsOfOneThreadAreNoRepeat) {
    const Trace trace = Recording().start(0, 101).switch_out(0).copy(0).start(1, 101).switch_out(1).copy(1).read();
    EXPECT_THAT(contents_of(trace), SizeIs(2));
    EXPECT_THAT(losses_of(trace), IsEmpty());
}

TEST(DriverRace, AnyOverlapCountsWithoutSwitchRecords) {
    RecordingStart start = four_cpus();
    start.events[0].attr.context_switch = 0;
    for (const int32_t second_thread : {101, 102}) {
        Recording recording(start);
        recording.writer.write_itrace_start({100, 101, 0, 0});
        recording.writer.write_itrace_start({100, second_thread, 0, 1});
        EXPECT_THAT(losses_of(recording.copy(1).read()), SizeIs(second_thread == 101 ? 0 : 1));
    }
}

TEST(Fragments, NameAThreadOnlyIfNoOtherCanHaveRun) {
    Recording recording;
    recording.start(0, 101).switch_out(0).copy(0);
    recording.start(0, 101).switch_out(0).switch_in(0, 102).switch_out(0).copy(0);
    const Trace trace = recording.read();
    EXPECT_EQ(trace.fragments.at(0).tid, 101);
    EXPECT_EQ(trace.fragments.at(1).tid, std::nullopt);
}

TEST(Fragments, BeginAtTheLastCopyOfTheirOwnSink) {
    Recording recording;
    const auto map = [&](const char* path) {
        recording.writer.write(Mapping{.size = 1, .path = path}, recording.now(0));
    };
    recording.start(0, 101).start(3, 102);
    map("a");
    recording.switch_out(0).copy(0).start(1, 101);
    map("b");
    recording.switch_out(3).copy(3).switch_out(1).copy(1);
    const Trace trace = recording.read();
    const auto paths_during = [&trace](const Fragment& fragment) {
        std::string paths;
        for (size_t i = fragment.begin; i < fragment.end; ++i) {
            if (const auto* mapping = std::get_if<Mapping>(&trace.side_band[i])) paths += mapping->path;
        }
        return paths;
    };
    EXPECT_EQ(paths_during(trace.fragments.at(0)), "a");
    EXPECT_EQ(paths_during(trace.fragments.at(1)), "ab");
    EXPECT_EQ(paths_during(trace.fragments.at(2)), "b");
}

TEST(Fragments, OfASnapshotAreWhatTheNewestCopiesHold) {
    RecordingStart start = four_cpus();
    start.mode = RecordingMode::snapshot;
    Recording recording(start);
    const std::string a(32, 'a'), b(32, 'b'), c(32, 'c');
    for (const uint64_t end : {32, 64, 96})
        recording.writer.write_aux(end, 32, PERF_AUX_FLAG_OVERWRITE, recording.now(0));
    recording.writer.write_trace({.cpu = 0, .offset = 16}, as_bytes(a.substr(16) + b));
    recording.writer.write_trace({.cpu = 0, .offset = 48}, as_bytes(b.substr(16) + c));
    const Trace trace = recording.read();
    EXPECT_THAT(contents_of(trace), ElementsAre(a.substr(16), b, c));
    EXPECT_THAT(losses_of(trace), ElementsAre(HasSubstr("wrapped")));
}

TEST(Fragments, AreTheSameHoweverTheRecorderDrainedTheRing) {
    EXPECT_TRUE(rc::check([] {
        const auto sizes = *rc::gen::container<std::vector<size_t>>(rc::gen::inRange<size_t>(1, 50));
        Recording recording;
        std::vector<std::string> expected;
        std::string ring;
        size_t drained = 0;
        for (size_t i = 0; i < sizes.size(); ++i) {
            recording.writer.write_aux(ring.size(), sizes[i], perf::aux_flag_raw, recording.now(2));
            ring += expected.emplace_back(sizes[i], static_cast<char>('A' + i % 26));
            if (i + 1 < sizes.size() && *rc::gen::arbitrary<bool>()) continue;
            const Bytes fresh = as_bytes(ring).subspan(drained);
            const size_t wrap = *rc::gen::inRange<size_t>(0, fresh.size());
            recording.writer.write_trace({.cpu = 2, .offset = drained}, fresh.first(wrap), fresh.subspan(wrap));
            drained = ring.size();
        }
        const Trace trace = recording.read();
        RC_ASSERT(contents_of(trace) == expected && losses_of(trace).empty());
    }));
}

// The emulator's threads share one ring, and are stored as they are drained, which need not be as they ran.
TEST(Fragments, AreWholeAndInTimeOrderHoweverTheyWereStored) {
    RecordingStart start = four_cpus();
    start.mode = RecordingMode::emulated;
    Recording recording(start);
    uint64_t offset = 0;
    for (const uint8_t time : {2, 3, 1}) {
        const std::string trace(16, static_cast<char>('0' + time));
        recording.writer.write_aux(offset, trace.size(), 0, {100, 100 + time, time, 0});
        recording.writer.write_trace({.cpu = 0, .offset = offset}, as_bytes(trace));
        offset += trace.size();
    }
    const Trace trace = recording.read();
    EXPECT_THAT(losses_of(trace), IsEmpty());
    EXPECT_THAT(contents_of(trace), ElementsAre(std::string(16, '1'), std::string(16, '2'), std::string(16, '3')));
}

TEST(Routes, KeepEqualTraceIdsOfTwoSinksApart) {
    Recording recording;
    for (const int cpu : {0, 3}) {
        const auto id = perf::HardwareId::of(1, sink_hash(cpu == 0 ? "tmc_etr0" : "tmc_etr1"));
        recording.start(cpu, 101)
            .kernel_record(perf::record::hardware_id, 0, ByteWriter().put(id), cpu)
            .switch_out(cpu)
            .copy(cpu);
    }
    const Trace trace = recording.read();
    const Source& second = trace.sources.at(trace.routes.at(trace.fragments.at(1).route).sources.at(0));
    EXPECT_EQ(std::tie(second.sink, second.trace_id, second.cpu), std::tuple("tmc_etr1", 1, 3));
    EXPECT_THAT(losses_of(trace), IsEmpty());
}

}  // namespace
}  // namespace cstrace::tracefile
