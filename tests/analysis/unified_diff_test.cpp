#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "analysis/review/unified_diff.h"
#include "base/error.h"

namespace cstrace::analysis {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<DiffFile> parse_diff(std::string_view text) { return parse_unified_diff(text, "x.diff"); }

constexpr std::string_view git_diff = R"(diff --git a/old.c b/src/new.c
similarity index 90%
rename from old.c
rename to src/new.c
--- a/old.c
+++ b/src/new.c
@@ -1,3 +1,4 @@ int main()
 one

--- a line that was removed
+++ a line that was added
+three
@@ -9 +10 @@
-nine
\ No newline at end of file
+ten
\ No newline at end of file
diff --git a/gone.c b/gone.c
deleted file mode 100644
--- a/gone.c
+++ /dev/null
@@ -1 +0,0 @@
-gone
diff --git a/logo.png b/logo.png
Binary files a/logo.png and b/logo.png differ
diff --git "a/caf\303\251 \"x\".c" "b/caf\303\251 \"x\".c"
--- /dev/null
+++ "b/caf\303\251 \"x\".c"
@@ -0,0 +1 @@
+first
)";

TEST(UnifiedDiff, ReadsRenamesQuotedNamesAndLinesThatLookLikeHeaders) {
    EXPECT_THAT(parse_diff(git_diff),
                ElementsAre(DiffFile{"b/café \"x\".c", 1, {{1, "first"}}},
                            DiffFile{"b/src/new.c", 1, {{3, "++ a line that was added"}, {4, "three"}, {10, "ten"}}}));
}

TEST(UnifiedDiff, IsTheSameWithCrlfAndAByteOrderMark) {
    std::string windows = "\xef\xbb\xbf";
    for (const char c : git_diff.substr(git_diff.find("--- "))) windows += c == '\n' ? "\r\n" : std::string(1, c);
    EXPECT_EQ(parse_diff(windows), parse_diff(git_diff));
}

TEST(UnifiedDiff, ANameEndsAtTheTabBeforeItsDate) {
    EXPECT_THAT(
        parse_diff("--- my file.c.orig\t2026-01-01 10:00\n+++ my file.c\t2026-01-02 10:00\n@@ -2,0 +3 @@\n+x\n"),
        ElementsAre(DiffFile{"my file.c", 0, {{3, "x"}}}));
}

TEST(UnifiedDiff, ASeriesOfMailsGivesTheNumbersAfterTheLast) {
    const std::string first =
        "Subject: [PATCH 1/2]\n---\n f.c | 4 +\n--- a/f.c\n+++ b/f.c\n@@ -1,0 +2,3 @@\n+a\n+b\n+c\n@@ -20,0 +24 "
        "@@\n+d\n-- \n2.39\n\n";
    const std::string second =
        "Subject: [PATCH 2/2]\ndiff --git a/f.c b/g.c\nrename from f.c\nrename to g.c\n--- a/f.c\n+++ b/g.c\n@@ -3,2 "
        "+3,4 @@\n-b\n+x\n+y\n+z\n c\n-- \n2.39\n";
    EXPECT_THAT(parse_diff(first + second),
                ElementsAre(DiffFile{"b/g.c", 1, {{2, "a"}, {3, "x"}, {4, "y"}, {5, "z"}, {6, "c"}, {26, "d"}}}));
}

TEST(UnifiedDiff, NothingAndAChangeOfModeAddNoLines) {
    EXPECT_THAT(parse_diff("\n"), ElementsAre());
    EXPECT_THAT(parse_diff("diff --git a/run b/run\nold mode 100644\nnew mode 100755\n"), ElementsAre());
}

TEST(UnifiedDiff, LinesThatEndInCrAloneAreRefused) {
    EXPECT_THAT([] { parse_diff("diff --git a/x.c b/x.c\r--- a/x.c\r+++ b/x.c\r@@ -0,0 +1 @@\r+int x;\r"); },
                ThrowsMessage<Error>(HasSubstr("CR alone")));
}

TEST(UnifiedDiff, WhatWouldPassAGateUnreadIsRefused) {
    using namespace std::string_literals;
    const std::string names = "--- a/f.c\n+++ b/f.c\n";
    const std::vector<std::pair<std::string, std::string>> cases{
        {"<html>Not Found</html>\n", "not a unified diff"},
        {"*** f.c.orig\n--- f.c\n***************\n*** 1 ****\n! a\n--- 1 ----\n! b\n", "not a unified diff"},
        {"\xff\xfe-\0-\0"s, "UTF-16"},
        {"\x1b[1mdiff --git a/f.c b/f.c\x1b[m\n", "--no-color"},
        {"diff --cc f.c\n", "merge"},
        {names, "no hunk follows"},
        {names + "@@ -1,2 +1,3 @@\n a\n+b\n", "x.diff:5: the diff ends inside a hunk"},
        {names + "@@ -1 +1 @@\n-a\n+b\n+c\n", "x.diff:6: the hunk has more lines"},
        {names + "@@ -1,2 +1,2 @@\n a\nb\n", "x.diff:5: the hunk does not have"},
        {names + "@@ -1 +99999999999 @@\n", "not the header of a hunk"},
        {"@@ -1 +1 @@\n-a\n+b\n", "follows no file name"}};
    for (const auto& each : cases)
        EXPECT_THAT([&] { parse_diff(each.first); }, ThrowsMessage<Error>(HasSubstr(each.second)));
}

}  // namespace

}  // namespace cstrace::analysis
