#include "base/text.h"

#include <gtest/gtest.h>

namespace cstrace {

TEST(Text, ParsesWholeNumbersOnly) {
    EXPECT_EQ(parse_number("0x1F"), 31U);
    EXPECT_EQ(parse_number("010"), 10U);
    for (const char* bad : {"", "0x", "12k", "-1", "18446744073709551616"}) EXPECT_FALSE(parse_number(bad)) << bad;
}

TEST(Text, EscapesControlsAndKeepsOtherText) {
    EXPECT_EQ(printable("a\x1b[2J\n\xc2\x9b größe"), "a\\x1b[2J\\x0a\\u009b größe");
}

TEST(Text, SuggestsOnlyWhatIsClose) {
    EXPECT_EQ(suggestion("profil", {"record", "profile"}), "; did you mean profile?");
    EXPECT_EQ(suggestion("ert0", {"etf0", "etr0"}), "; did you mean etr0?");
    EXPECT_EQ(suggestion("zzzzzz", {"record", "profile"}), "");
}

TEST(Text, WritesSizesAndCounts) {
    EXPECT_EQ(size_text(65536), "64 KiB");
    EXPECT_EQ(size_text(3 << 19), "1.5 MiB");
    EXPECT_EQ(counted(2000, "gap"), "2,000 gaps");
}

TEST(Text, NothingIsNoSuggestion) { EXPECT_EQ(suggestion("f", {""}), ""); }

}  // namespace cstrace
