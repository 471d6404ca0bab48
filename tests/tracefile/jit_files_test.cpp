#include <gmock/gmock.h>

#include "base/error.h"
#include "tracefile/generated/jitdump.h"
#include "tracefile/generated/perf_map.h"
#include "tracefile/jitdump_writer.h"

namespace cstrace::tracefile {
namespace {

// Each as "name start+size", and then its lines.
std::vector<std::string> describe(const std::vector<JitFunction>& functions) {
    std::vector<std::string> texts;
    for (const JitFunction& function : functions) {
        std::string& text =
            texts.emplace_back(fmt::format("{} {:x}+{:x}", function.name, function.start, function.size));
        for (const JitLine& line : function.lines)
            text += fmt::format(" {:x}={}:{}", line.address, line.file, line.line);
    }
    return texts;
}

TEST(Jitdump, AFunctionTakesItsLinesWithItWhenItMoves) {
    JitdumpWriter file;
    file.lines(0x1000, {{0x1000, 7, "a.js"}, {0x1004, 9, "\xff"}}).load(1, "f", 0x1000, {1, 2});
    file.record(4, 2, ByteWriter().zeros(24)).load(2, "empty", 0x2000, {}).move(3, 1, 0x1000, 0x5000, 8);
    const Jitdump dump = read_jitdump(file.bytes(), "jit-100.dump");
    EXPECT_THAT(describe(dump.functions),
                testing::ElementsAre("f 1000+8 1000=a.js:7 1004=a.js:9", "f 5000+8 5000=a.js:7 5004=a.js:9"));
    EXPECT_EQ(as_text(dump.functions.back().bytes), as_text(bytes_of({1, 2})));
    EXPECT_EQ(dump.functions.back().time, 3);
}

TEST(Jitdump, V8GivesItsLinesAnElfHeaderTooFar) {
    JitdumpWriter file(0xdeadbeef);
    file.lines(0x1000, {{0x1044, 7, "a.js"}}).load(1, "f", 0x1000, {1, 2});
    EXPECT_THAT(describe(read_jitdump(file.bytes(), "").functions), testing::ElementsAre("f 1000+8 1004=a.js:7"));
}

TEST(Jitdump, LinesThatV8GarblesAreUnknown) {
    JitdumpWriter file;
    file.lines(0x1000,
               {{0x1000, 1, "\x03P\x05"}, {0x1004, 2, "a.js"}, {0x9eda36b90afafc00, 7, ""}, {0x1008, 3, "a.js"}});
    file.load(1, "optimised", 0x1000, {1, 2, 3});
    file.lines(0x2000, {{0x2000, 1, "a.js"}, {0x2005, 2, "a.js"}}).load(1, "baseline", 0x2000, {1, 2, 3});
    file.record(2, 0, ByteWriter().put(uint64_t{0x3000}, uint64_t{5})).load(1, "overrun", 0x3000, {1});
    EXPECT_THAT(describe(read_jitdump(file.bytes(), "").functions),
                testing::ElementsAre("optimised 1000+c 1000=\x03P\x05:0 1004=a.js:0 1008=a.js:3", "baseline 2000+c",
                                     "overrun 3000+4"));
}

TEST(Jitdump, ACutFileKeepsItsWholeRecords) {
    JitdumpWriter file;
    const size_t first_end = file.load(1, "f", 0x1000, {1}).bytes().size();
    const Bytes whole = file.load(2, "g", 0x2000, {2}).bytes();
    for (size_t size = first_end; size < whole.size(); ++size) {
        const Jitdump dump = read_jitdump(whole.first(size), "");
        EXPECT_THAT(describe(dump.functions), testing::ElementsAre("f 1000+4"));
        EXPECT_EQ(dump.is_cut, size != first_end);
    }
    EXPECT_THROW(read_jitdump(whole.subspan(4), ""), Error);
}

TEST(PerfMap, ReadsWhatRuntimesAndEditorsWrite) {
    const char* text =
        "\xef\xbb\xbf"
        "1000 20 LazyCompile:*main a.js:1\r\n\n0x0000FF00\t0x8  java.lang.String::length\n"
        "not a line\n2000 0 empty\n3000 4 last";
    EXPECT_THAT(describe(read_perf_map(text)), testing::ElementsAre("LazyCompile:*main a.js:1 1000+20",
                                                                    "java.lang.String::length ff00+8", "last 3000+4"));
}

}  // namespace
}  // namespace cstrace::tracefile
