#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "base/error.h"
#include "base/output.h"
#include "recording.h"
#include "tracefile/perf/auxtrace_info.h"
#include "tracefile/perf/file.h"
#include "tracefile/perf/format.h"

namespace cstrace::tracefile {
namespace {

namespace fs = std::filesystem;

void put_file(const std::string& path, std::string_view text) {
    Output out(path);
    out.write(text);
    out.commit();
}

bool is_incomplete(const Trace& trace) {
    return std::ranges::count(trace.losses, GapCause::incomplete_file, &Gap::cause) > 0;
}

TEST(PerfWriter, KeepsWhatPerfHasNoPlaceFor) {
    RecordingStart start = four_cpus();
    start.mode = RecordingMode::emulated;
    start.filtered = true;
    start.kernel_el = 2;
    start.workload_pids = {7, 8};
    start.command_line = {"cstrace", "", "a b"};
    start.embedded_code["[vdso]"] = as_bytes(std::string_view("\177ELF\0code", 9));
    Recording recording(start);
    recording.writer.write(Mapping{.pid = 7, .start = 0x1000, .size = 0x2000, .path = "/app", .build_id = "00ff10"});
    recording.writer.write(Mapping{.kernel = true, .size = 1, .path = "[kernel.kallsyms]_text", .build_id = "abcd"});
    recording.writer.finish(
        {.losses = {{GapCause::not_recorded, "CPU 2", "It was offline."}}, .why_empty = "nothing ran"});

    const Trace trace = open_trace(recording.path);
    EXPECT_TRUE(trace.origin.emulated && trace.origin.filtered);
    EXPECT_EQ(trace.origin.kernel_el, 2);
    EXPECT_EQ(trace.origin.workload_pids, start.workload_pids);
    EXPECT_EQ(trace.origin.command_line, start.command_line);
    EXPECT_EQ(as_text(trace.embedded_code.at("[vdso]")), as_text(start.embedded_code["[vdso]"]));
    EXPECT_EQ(trace.sources.at(3).sink, "tmc_etr1");
    EXPECT_EQ(std::get<Mapping>(trace.side_band.at(0)).build_id, "00ff10");
    EXPECT_EQ(std::get<Mapping>(trace.side_band.at(1)).build_id, "abcd");
    EXPECT_THAT(losses_of(trace), testing::ElementsAre("not-recorded: It was offline."));
    EXPECT_EQ(trace.why_empty, "nothing ran");
    EXPECT_EQ(fs::status(recording.path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST(PerfWriter, KeepsTheIdentityOfEachMappingAndCopiesOfAnySize) {
    const std::string binary = std::string(200'000, 'x') + "end";
    Recording recording;
    for (const char* hash : {"00000000000000a1", "00000000000000b2"}) {
        recording.writer.write(Mapping{.pid = 7, .size = 1, .path = "/plug.so", .code_hash = hash});
    }
    recording.writer.write_binary({.code_hash = "00000000000000a1"}, as_bytes(binary));
    const Trace trace = recording.read();
    EXPECT_EQ(std::get<Mapping>(trace.side_band.at(0)).code_hash, "00000000000000a1");
    EXPECT_EQ(std::get<Mapping>(trace.side_band.at(1)).code_hash, "00000000000000b2");
    std::string copy;
    for (const Bytes part : trace.saved_binaries.at("00000000000000a1")) copy += as_text(part);
    EXPECT_EQ(copy, binary);
}

TEST(PerfWriter, AnIdTakenAtTheEndIsNotGivenToAFileThatWasReplaced) {
    Recording recording;
    const auto map = [&](const char* path, Inode inode) {
        recording.writer.write(Mapping{.pid = 7, .size = 1, .path = path, .inode = inode});
    };
    map("/loaded-twice", {1, 10, 1});
    map("/loaded-twice", {1, 10, 2});
    map("/rebuilt-afterwards", {1, 20});
    map("/in-two-containers", {1, 30});
    map("/in-two-containers", {2, 40});
    recording.writer.finish({.build_ids = {{"/loaded-twice", "abcd"}},
                             .code_hashes = {{"/rebuilt-afterwards", "01"}, {"/in-two-containers", "02"}},
                             .changed_files = {{"/rebuilt-afterwards", {0, 21}}}});
    std::vector<std::string> ids;
    for (const SideBand& record : open_trace(recording.path).side_band)
        ids.push_back(std::get<Mapping>(record).id().name());
    EXPECT_THAT(ids, testing::ElementsAre("replaced", "abcd", "replaced", "02", "02"));
}

TEST(PerfWriter, PutsRealTraceIdsInTheHeaderWithoutRepeats) {
    Recording recording;
    recording.kernel_record(perf::record::hardware_id, 0, ByteWriter().put(perf::HardwareId::of(0x10, 0)), 2);
    recording.writer.finish();
    std::vector<int> ids;
    const MappedFile mapped(recording.path);
    PerfFile(mapped, recording.path).read_records([&ids](const PerfRecord& record) {
        if (record.type != perf::record::auxtrace_info) return;
        for (const TraceUnit& unit : read_auxtrace_info(record.body, "").units) ids.push_back(unit.trace_id);
    });
    EXPECT_THAT(ids, testing::ElementsAre(0x14, 0x12, 0x10, 0x16));
}

TEST(PerfWriter, LeavesAnExistingFileAloneUntilRecordingStarts) {
    const TemporaryFolder folder;
    const std::string path = folder.path() + "/perf.data";
    put_file(path, "earlier");
    { const PerfWriter never_started(path, four_cpus()); }
    EXPECT_EQ(read_file(path), "earlier");
    EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);

    PerfWriter(path, four_cpus()).start();
    EXPECT_EQ(read_file(path + ".old"), "earlier");
}

TEST(PerfWriter, OfTwoRecordersWithOneOutputEachFindsItsOwnFileWhenItFinishes) {
    Recording first;
    first.writer.start();
    PerfWriter second(first.path, four_cpus());
    second.start();
    EXPECT_THAT(contents_of(first.start(0, 101).copy(0).read()), testing::SizeIs(1));
    second.finish();
    EXPECT_THAT(contents_of(open_trace(first.path)), testing::IsEmpty());
    EXPECT_THAT(contents_of(open_trace(first.path + ".old")), testing::SizeIs(1));
}

TEST(PerfWriter, ReplacesADirectoryOnlyIfItIsARecording) {
    const TemporaryFolder folder;
    const std::string path = folder.path() + "/perf.data";
    RecordingStart start = four_cpus();
    start.form = FileForm::directory;
    for (int i = 0; i < 3; ++i) PerfWriter(path, start).finish();
    EXPECT_EQ(open_trace(path).kcore_directory, path + "/kcore_dir");

    put_file(path + ".old/thesis.tex", "precious");
    EXPECT_THROW(PerfWriter(path, start), Error);
    EXPECT_EQ(read_file(path + ".old/thesis.tex"), "precious");
}

TEST(PerfWriter, AKilledRecorderLeavesWhatItHadFlushed) {
    RecordingStart start = four_cpus();
    start.mode = RecordingMode::emulated;
    Recording recording(start);
    recording.writer.start();
    recording.start(0, 101).copy(0).writer.finish_round();
    const Trace trace = open_trace(recording.path);
    EXPECT_THAT(contents_of(trace), testing::SizeIs(1));
    EXPECT_TRUE(trace.origin.emulated && is_incomplete(trace));
}

TEST(PerfWriter, WhereverTheDiskFillsTheFileIsIncomplete) {
    Recording whole;
    const uint64_t opening = whole.writer.file_bytes();
    whole.start(0, 101).copy(0).writer.finish();
    rlimit usual{};
    ::getrlimit(RLIMIT_FSIZE, &usual);
    const auto usual_handler = std::signal(SIGXFSZ, SIG_IGN);
    for (uint64_t room = opening; room < whole.writer.file_bytes(); room += 29) {
        Recording recording;
        const rlimit tight{room, usual.rlim_max};
        ::setrlimit(RLIMIT_FSIZE, &tight);
        bool failed = false;
        try {
            recording.writer.start();
            recording.start(0, 101).copy(0).writer.finish();
        } catch (const Error&) {
            failed = true;
        }
        ::setrlimit(RLIMIT_FSIZE, &usual);
        EXPECT_TRUE(failed && is_incomplete(open_trace(recording.path))) << room;
    }
    std::signal(SIGXFSZ, usual_handler);
}

}  // namespace
}  // namespace cstrace::tracefile
