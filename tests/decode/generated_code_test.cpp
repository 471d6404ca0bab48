// Code that no file holds, from the records of a perf.data to the counts.
#include <gmock/gmock.h>

#include <map>

#include "base/mapping_names.h"
#include "decode/bare_trace.h"
#include "etm/formatter.h"
#include "tracefile/jitdump_writer.h"
#include "tracefile/recording.h"

namespace cstrace::decode {
namespace {

using testing::ElementsAre;
using testing::Pair;
using tracefile::bytes_of;
using tracefile::JitdumpWriter;
using Code = std::vector<uint32_t>;

constexpr int32_t jit_pid = 100;
constexpr uint64_t page = 0x10000;

// A function of that many instructions.
Code function_of(size_t size) {
    Code code(size - 1, op::nop);
    code.push_back(op::ret);
    return code;
}

// A recording of one thread. Every time is given, so that a test can place a jitdump's records among the others.
class JitRecording {
public:
    explicit JitRecording(tracefile::RecordingMode mode = tracefile::RecordingMode::plain)
        : recording_(describe(mode)) {
        writer.write_itrace_start(at(1));
    }

    static tracefile::SampleId at(uint64_t time) { return {jit_pid, jit_pid, time}; }

    void map(uint64_t time, std::string_view path, uint64_t start = page) {
        writer.write(tracefile::Mapping{jit_pid, jit_pid, false, start, 0x1000, 0, std::string(path)}, at(time));
    }
    void add_jitdump(const JitdumpWriter& dump) {
        map(2, "/nowhere/jit-100.dump", 0x900000);
        map(2, anonymous_mapping_name);
        writer.write_jitdump(jit_pid, dump.bytes());
    }
    void observe(uint64_t time, uint64_t start, const Code& code) {
        writer.write_generated_bytes(writer.write_generated_mapping(jit_pid, jit_pid, start, 4 * code.size(), at(time)),
                                     bytes_of(code));
    }
    void kernel_record(uint64_t time, uint32_t type, ByteWriter body) {
        body.align().put(jit_pid, jit_pid, time, uint64_t{0}, uint64_t{1});
        const perf_event_header header{type, 0, static_cast<uint16_t>(sizeof header + body.size())};
        writer.write_records(ByteWriter().put(header).append(body.bytes()).bytes());
    }

    // A fragment that ends at `time`, in which the code at each address runs up to its first taken branch.
    void run(uint64_t time, const std::vector<uint64_t>& addresses, uint8_t exception_level = 0) {
        etm::Encoder encoder;
        encoder.async();
        encoder.trace_info();
        encoder.trace_on();
        encoder.address_with_context(addresses.front(), {.exception_level = exception_level, .context_id = jit_pid});
        encoder.atom(true);
        for (const uint64_t address : std::span(addresses).subspan(1)) {
            encoder.address(address);
            encoder.atom(true);
        }
        encoder.flush_atoms();
        std::vector<uint8_t> frames;
        etm::Formatter formatter;
        formatter.write(0x10, encoder.bytes(), frames);
        formatter.flush(frames);
        writer.write_itrace_start(at(time));
        writer.write_aux(writer.trace_bytes(), frames.size(), 0, at(time));
        writer.write_trace({.cpu = 0, .offset = writer.trace_bytes()}, frames);
    }

    // Both engines must agree. The trace is closed before this returns, as it is before any report is written.
    Profile count(const tracefile::RecordingEnd& end = {}) {
        writer.finish(end);
        const tracefile::Trace trace = tracefile::open_trace(recording_.path);
        Decoder decoder(trace, {}, {});
        decoder.verify();
        return decoder.count();
    }

private:
    static tracefile::RecordingStart describe(tracefile::RecordingMode mode) {
        tracefile::RecordingStart start = tracefile::four_cpus();
        start.mode = mode;
        start.units.resize(1);
        start.units[0].registers = {etm::config::context_id, etm::trcidr0, etm::trcidr1, etm::trcidr2};
        return start;
    }

    tracefile::Recording recording_;

public:
    tracefile::PerfWriter& writer = recording_.writer;
};

std::map<std::string, uint64_t> instructions_by_function(const Profile& profile) {
    std::map<std::string, uint64_t> counts;
    for (const BinaryProfile& binary : profile.binaries) {
        for (const FunctionCount& function : binary.functions) counts[function.name] += function.instructions;
    }
    return counts;
}

// Each as "cause: detail".
std::vector<std::string> gaps_of(const Profile& profile) {
    std::vector<std::string> gaps;
    for (const auto& [gap, count] : profile.gaps) gaps.push_back(fmt::format("{}: {}", name_of(gap.cause), gap.detail));
    return gaps;
}

TEST(GeneratedCode, EachFragmentRunsTheVersionOfItsTime) {
    JitRecording recording(tracefile::RecordingMode::emulated);
    // The caller stays, and its direct branch must lead to each new version of the callee.
    recording.observe(2, page, {op::b(0x400)});
    for (uint64_t round = 0; round < 300; ++round) {
        recording.observe(10 + 2 * round, page + 0x1000, function_of(1 + round % 3));
        recording.run(11 + 2 * round, {page, page + 0x1000, page, page + 0x1000});
    }
    const Profile profile = recording.count();
    EXPECT_EQ(profile.instructions, 300 * 2 + 100 * 2 * (1 + 2 + 3));
    EXPECT_THAT(gaps_of(profile), ElementsAre());
    constexpr uint64_t version = uint64_t{1} << 48;
    const auto range = [](uint64_t start, uint64_t size, uint64_t count) {
        return RangeCount{start, start + 4 * size, disasm::Isa::a64, count};
    };
    EXPECT_THAT(profile.binaries.at(0).ranges,
                ElementsAre(range(page, 1, 600), range(page + 0x1000, 1, 200), range(version + page + 0x1000, 2, 200),
                            range(2 * version + page + 0x1000, 3, 200)));
}

TEST(GeneratedCode, InstructionsRunOnFromOneVersionIntoTheNext) {
    JitRecording recording(tracefile::RecordingMode::emulated);
    recording.observe(2, page, function_of(10));
    recording.run(3, {page});
    recording.observe(4, page + 8, {op::nop, op::nop});
    recording.run(5, {page, page});
    const Profile profile = recording.count();
    EXPECT_EQ(profile.instructions, 30);
    EXPECT_THAT(gaps_of(profile), ElementsAre());
}

TEST(GeneratedCode, AVersionWithoutBytesIsAGapAndNotTheOneBefore) {
    JitRecording recording(tracefile::RecordingMode::emulated);
    recording.observe(2, page, function_of(2));
    recording.run(3, {page});
    recording.writer.write_generated_mapping(jit_pid, jit_pid, page, 8, JitRecording::at(4));
    recording.run(5, {page});
    const Profile profile = recording.count();
    EXPECT_EQ(profile.instructions, 2);
    EXPECT_THAT(gaps_of(profile), ElementsAre("missing-code: [jit]"));
}

TEST(GeneratedCode, AJitdumpNamesEachVersionByItsBytes) {
    JitRecording recording(tracefile::RecordingMode::emulated);
    recording.add_jitdump(
        JitdumpWriter().load(0, "first", page, function_of(2)).load(0, "second", page, function_of(5)));
    recording.observe(3, page, function_of(2));
    recording.run(4, {page});
    recording.observe(5, page, function_of(5));
    recording.run(6, {page});
    EXPECT_THAT(instructions_by_function(recording.count()), ElementsAre(Pair("first", 2), Pair("second", 5)));
}

TEST(GeneratedCode, APerfMapSaysWhenItHasSeveralNamesForOneAddress) {
    JitRecording recording(tracefile::RecordingMode::emulated);
    recording.observe(2, page, {op::ret, op::ret});
    recording.writer.write_perf_map(jit_pid, as_bytes("10000 4 alone\n10004 4 old\n10004 4 new\n"));
    recording.run(3, {page, page + 4});
    EXPECT_THAT(instructions_by_function(recording.count()),
                ElementsAre(Pair("alone", 1), Pair("new (or earlier code there)", 1)));
}

// By its own clock, which is 1,000 ahead, the runtime puts `second` in the place of `first` at 1,025.
void record_reuse_of_an_address(JitRecording& recording) {
    JitdumpWriter dump;
    dump.lines(page + 0x100, {{page + 0x100, 3, "a.js"}, {page + 0x108, 4, "a.js"}});
    dump.load(1005, "lasting", page + 0x100, function_of(3)).load(1005, "first", page, function_of(2));
    recording.add_jitdump(dump.load(1025, "second", page, function_of(5)));
    recording.run(10, {page + 0x100, page});
    recording.map(15, anonymous_mapping_name);  // as after an mprotect
    recording.run(20, {page + 0x100, page});
    recording.run(30, {page + 0x100, page});
    recording.run(40, {page + 0x100, page});
}

TEST(GeneratedCode, OnHardwareOnlyTheFragmentThatSpansAReplacementIsInDoubt) {
    JitRecording recording;
    record_reuse_of_an_address(recording);
    const Profile profile = recording.count({.clock_pairs = {{0, 1000}, {50, 1050}}});
    EXPECT_THAT(instructions_by_function(profile),
                ElementsAre(Pair("first", 4), Pair("lasting", 12), Pair("second", 5)));
    EXPECT_THAT(gaps_of(profile), ElementsAre("ambiguous-mapping: [replaced code]"));
    const disasm::SourceLine line = profile.binaries.at(0).image->line_at(page + 0x108).value_or(disasm::SourceLine());
    EXPECT_EQ(fmt::format("{}:{}", line.file, line.line), "a.js:4");
}

TEST(GeneratedCode, WithoutACommonClockAReusedAddressIsAGap) {
    JitRecording recording;
    record_reuse_of_an_address(recording);
    const Profile profile = recording.count();
    EXPECT_THAT(instructions_by_function(profile), ElementsAre(Pair("lasting", 12)));
    EXPECT_THAT(gaps_of(profile), ElementsAre("ambiguous-mapping: [jit]"));
}

TEST(GeneratedCode, AJitdumpDoesNotHideAFile) {
    JitRecording recording;
    recording.map(1, "/nowhere/libnode.so", 0x50000);
    recording.add_jitdump(JitdumpWriter().load(0, "builtin", 0x50000, function_of(2)));
    recording.run(10, {0x50000});
    EXPECT_THAT(gaps_of(recording.count()), ElementsAre("missing-code: /nowhere/libnode.so"));
}

TEST(GeneratedCode, SavedMemoryIsDecodedButNeverCalledComplete) {
    JitRecording recording;
    recording.map(2, anonymous_mapping_name);
    recording.writer.write_saved_memory(jit_pid, {page, bytes_of(function_of(7))});
    recording.writer.write_perf_map(jit_pid, as_bytes("10000 1c trace_1\n"));
    recording.run(10, {page});
    const Profile profile = recording.count();
    EXPECT_THAT(instructions_by_function(profile), ElementsAre(Pair("trace_1", 7)));
    EXPECT_THAT(gaps_of(profile), ElementsAre("unverified-code: [jit memory]"));
}

TEST(GeneratedCode, TheKernelsRecordsNameAndPatchItsCode) {
    constexpr uint64_t trampoline = 0xffff800000010000, program = 0xffff800000020000;
    JitRecording recording;
    const auto name = [&](uint64_t address, const char* text) {
        recording.kernel_record(2, PERF_RECORD_KSYMBOL, ByteWriter().put(address, 16U, 0U).c_string(text));
    };
    const auto poke = [&](uint64_t time, uint64_t address, const Code& before, const Code& after) {
        ByteWriter body;
        body.put(address, static_cast<uint16_t>(4 * before.size()), static_cast<uint16_t>(4 * after.size()));
        recording.kernel_record(time, PERF_RECORD_TEXT_POKE, body.append(bytes_of(before)).append(bytes_of(after)));
    };
    name(program, "bpf_prog_filter");
    name(trampoline, "ftrace_trampoline");
    poke(3, trampoline, {}, function_of(4));
    recording.run(10, {trampoline}, 1);
    poke(11, trampoline + 4, {op::nop}, {op::ret});
    recording.run(20, {program}, 1);
    recording.run(30, {trampoline}, 1);
    const Profile profile = recording.count();
    EXPECT_THAT(instructions_by_function(profile), ElementsAre(Pair("ftrace_trampoline", 4 + 2)));
    EXPECT_THAT(gaps_of(profile), ElementsAre("missing-code: bpf_prog_filter"));
}

}  // namespace
}  // namespace cstrace::decode
