#include "report/path/listing.h"

#include <gmock/gmock.h>

#include "base/text.h"
#include "disasm/generated_image.h"

namespace cstrace::report {
namespace {

TEST(Listing, NumbersKeepTheirFirstDigitsPastTheWidthOfTheMargin) {
    const std::string nops = "\x1f\x20\x03\xd5\x1f\x20\x03\xd5\x1f\x20\x03\xd5";
    const decode::Binary binary{"code", "", disasm::make_generated_image("code", {{{.bytes = as_bytes(nops)}}})};
    const decode::Thread thread{0, 7, 7};
    const auto walk = [&](analysis::SelectionListener& listener) {
        listener.on_context({0, &thread});
        listener.on_shown(false);
        listener.on_hidden_runs(99'999'999'998);
        listener.on_shown(true);
        listener.on_run({.start = {&binary}, .size = 12, .instructions = 3}, false);
    };
    Output out;
    write_listing({.sources = {{}}}, walk, {.disassemble = true}, out);
    std::vector<std::string> numbers;
    for (const std::string& line : lines_of(out.text())) {
        if (line.ends_with("nop")) numbers.push_back(split(line, ' ').front());
    }
    EXPECT_EQ(join(numbers, " "), "99999999999 100000000000 100000000001");
}

TEST(Listing, NamesTheTargetInALibraryThatMovedUnderAnAddress) {
    const std::string code(16, '\0');
    const decode::Binary library{
        "lib.so", "",
        disasm::make_generated_image("lib.so", {{{.bytes = as_bytes(code)}}, {{0, 8, "first"}, {8, 8, "second"}}})};
    const decode::Block call{
        .start = {&library}, .size = 4, .instructions = 1, .last = {.flow = disasm::Flow::call, .indirect = true}};
    const decode::Thread thread{0, 7, 7};
    const auto walk = [&](analysis::SelectionListener& listener) {
        listener.on_context({0, &thread});
        listener.on_shown(true);
        for (const uint64_t address : {8, 0}) {
            listener.on_run(call, true);
            listener.on_target(call, {&library, address, 0x1000 - address});
        }
    };
    Output out;
    write_listing({.sources = {{}}}, walk, {}, out);
    EXPECT_THAT(out.text(), testing::ContainsRegex("-> second\n.*-> first\n"));
}

}  // namespace
}  // namespace cstrace::report
