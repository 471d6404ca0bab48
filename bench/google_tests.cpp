// A thousand unit tests of samples/coverage/duration.c, each of some ten thousand instructions.
#include <gtest/gtest.h>

#include <array>

extern "C" {
#include "../samples/coverage/duration.h"
}

namespace {

[[gnu::noinline]] void check_round_trips(uint32_t seed) {
    for (uint32_t step = 1; step <= 5; ++step) {
        std::array<char, 32> text{};
        uint32_t seconds = 0;
        ASSERT_GT(duration_format(seed * step * step, text.data(), text.size()), 0U);
        ASSERT_EQ(duration_parse(text.data(), &seconds), DURATION_OK);
        EXPECT_EQ(seconds, seed * step * step);
    }
}

}  // namespace

// clang-format off
#define ONE(n) TEST(Duration, Case##n) { check_round_trips(n); }
#define TEN(n) ONE(n##0) ONE(n##1) ONE(n##2) ONE(n##3) ONE(n##4) ONE(n##5) ONE(n##6) ONE(n##7) ONE(n##8) ONE(n##9)
#define HUNDRED(n) TEN(n##0) TEN(n##1) TEN(n##2) TEN(n##3) TEN(n##4) TEN(n##5) TEN(n##6) TEN(n##7) TEN(n##8) TEN(n##9)
HUNDRED(10) HUNDRED(11) HUNDRED(12) HUNDRED(13) HUNDRED(14) HUNDRED(15) HUNDRED(16) HUNDRED(17) HUNDRED(18) HUNDRED(19)
