#include "disasm/dwarf/line_table.h"

#include <dwarf.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/error.h"

namespace cstrace::disasm {
namespace {

// Version 3, with one file: line 1 for 8 bytes from 0x100, then line 5 for 4.
std::vector<uint8_t> small_line_table() {
    const std::vector<uint8_t> header{4, 1, 0, 1, 4, 0, 1, 1, 's', 'r', 'c', 0, 0, 'a', '.', 'c', 0, 1, 0, 0, 0};
    const std::vector<uint8_t> program{0,
                                       5,
                                       DW_LNE_set_address,
                                       0,
                                       1,
                                       0,
                                       0,
                                       DW_LNS_copy,
                                       DW_LNS_advance_pc,
                                       2,
                                       DW_LNS_advance_line,
                                       4,
                                       DW_LNS_copy,
                                       DW_LNS_advance_pc,
                                       1,
                                       0,
                                       1,
                                       DW_LNE_end_sequence};
    std::vector<uint8_t> table{static_cast<uint8_t>(6 + header.size() + program.size()),
                               0,
                               0,
                               0,
                               3,
                               0,
                               static_cast<uint8_t>(header.size()),
                               0,
                               0,
                               0};
    table.insert(table.end(), header.begin(), header.end());
    table.insert(table.end(), program.begin(), program.end());
    return table;
}

LineTable read_whole(const std::vector<uint8_t>& bytes) {
    return read_line_table({.lines = bytes}, 0, "/top/build/..", [](auto) { return true; });
}

TEST(LineTable, RowsHaveSizesAndWholePaths) {
    const LineTable table = read_whole(small_line_table());
    ASSERT_EQ(table.rows.size(), 2);
    EXPECT_EQ(table.rows[0].size, 8);
    EXPECT_EQ(table.rows[1].address, 0x108);
    EXPECT_EQ(table.rows[1].line, 5);
    EXPECT_EQ(table.files.at(table.rows[1].file), "/top/src/a.c");
}

TEST(LineTable, DamageGivesAnErrorOrRowsThatAreSafeToUse) {
    std::mt19937 random(1);
    for (int round = 0; round < 5000; ++round) {
        std::vector<uint8_t> bytes = small_line_table();
        for (int change = 0; change < 3; ++change) bytes[random() % bytes.size()] = random() >> (random() % 32);
        try {
            const LineTable table = read_whole(bytes);
            EXPECT_TRUE(std::ranges::is_sorted(table.rows, {}, &LineRow::address));
            for (const LineRow& row : table.rows) EXPECT_TRUE(row.line == 0 || row.file < table.files.size());
        } catch (const Error&) {
            continue;
        }
    }
}

}  // namespace
}  // namespace cstrace::disasm
