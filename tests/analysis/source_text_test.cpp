#include "analysis/coverage/source_text.h"

#include <gmock/gmock.h>

#include "base/utf8.h"

namespace cstrace::analysis {
namespace {

const SourceText& example_source() {
    static const SourceText text(source_lines(R"(int f(int a,
      int b) {
    const char* brace = "{";  // }
    if (a &&
        b)
        return 0;
    else {
        a++; /* {
        } */
    }
#define OPEN {
    for (int i = 0; i < a; i++) { b++; }
again:
    if (b) goto again;
    return 0;
})"));
    return text;
}

TEST(SourceText, TellsStatementsFromTheirBodiesAndContinuations) {
    using enum SourceText::LineKind;
    std::vector<SourceText::LineKind> kinds;
    for (uint32_t line = 1; line <= 17; ++line) kinds.push_back(example_source().kind(line));
    EXPECT_THAT(kinds, testing::ElementsAre(statement, continuation, statement, statement, continuation, body,
                                            continuation, statement, unknown, braces, unknown, statement, statement,
                                            statement, statement, braces, unknown));
}

TEST(SourceText, BothArmsAreControlledByTheirIf) {
    EXPECT_EQ(example_source().controller(6), 4);
    EXPECT_EQ(example_source().controller(8), 4);
    EXPECT_EQ(example_source().controller(12), 1);
}

TEST(SourceText, AStatementDominatesTheRestOfItsBlockUpToALabel) {
    EXPECT_TRUE(example_source().dominates(3, 8));
    EXPECT_TRUE(example_source().dominates(4, 12));
    EXPECT_FALSE(example_source().dominates(6, 12));
    EXPECT_FALSE(example_source().dominates(8, 12));
    EXPECT_FALSE(example_source().dominates(12, 14));
}

TEST(SourceText, TwinsHaveTheSameCodeWhateverItsLayout) {
    EXPECT_THAT(example_source().twins(15), testing::ElementsAre(6, 15));
    EXPECT_EQ(essence_of("} else if (a) {  // why"), essence_of("else if(a)"));
    EXPECT_NE(essence_of(R"(if (is("//a")))"), essence_of(R"(if (is("//b")))"));
}

}  // namespace
}  // namespace cstrace::analysis
