#include "report/path/listing.h"

#include <gtest/gtest.h>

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
        for (int i = 0; i < 100; ++i) listener.on_run({.instructions = i == 0 ? 999'999'998U : 1'000'000'000U}, false);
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

}  // namespace
}  // namespace cstrace::report
