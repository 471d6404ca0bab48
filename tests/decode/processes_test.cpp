#include "decode/memory/processes.h"

#include <gtest/gtest.h>

namespace cstrace::decode {
namespace {

using tracefile::Fork;
using tracefile::ThreadSeen;

tracefile::Mapping mapping(int32_t pid, uint64_t start, uint64_t size, const std::string& path) {
    return {.pid = pid, .tid = pid, .start = start, .size = size, .path = "/nowhere/" + path};
}

// None of the files exists, so the gap at an address tells which was mapped there.
class History {
public:
    explicit History(std::vector<tracefile::SideBand> records, std::vector<int32_t> workload = {})
        : trace_{.origin = {.workload_pids = std::move(workload)}, .side_band = std::move(records)},
          processes(trace_, library_) {}

    std::string code_at(int32_t tid, uint64_t address, size_t begin, size_t end) const {
        const AddressSpace* space = processes.unite(processes.task(tid, end).process->epochs_during(begin, end)).space;
        const std::string& detail = space->at(address).absence->detail;
        return detail.substr(detail.rfind('/') + 1);
    }

private:
    tracefile::Trace trace_;
    CodeLibrary library_{trace_, {}};

public:
    Processes processes;
};

TEST(Processes, ALaterMappingReplacesOnlyWhatItOverlaps) {
    const History history({mapping(1, 0x1000, 0x3000, "old"), mapping(1, 0x2000, 0x1000, "new")});
    EXPECT_EQ(history.code_at(1, 0x0fff, 2, 2), "[unmapped]");
    EXPECT_EQ(history.code_at(1, 0x1fff, 2, 2), "old");
    EXPECT_EQ(history.code_at(1, 0x2000, 2, 2), "new");
    EXPECT_EQ(history.code_at(1, 0x2fff, 2, 2), "new");
    EXPECT_EQ(history.code_at(1, 0x3000, 2, 2), "old");
    EXPECT_EQ(history.code_at(1, 0x4000, 2, 2), "[unmapped]");
}

TEST(Processes, AFragmentSeesTheCodeOfItsOwnTime) {
    const History history({mapping(1, 0x1000, 0x2000, "old"), mapping(1, 0x2000, 0x1000, "new")});
    EXPECT_EQ(history.code_at(1, 0x2000, 0, 1), "old");
    EXPECT_EQ(history.code_at(1, 0x2000, 1, 2), "[replaced code]");
    EXPECT_EQ(history.code_at(1, 0x1000, 1, 2), "old");
}

TEST(Processes, AChildKeepsItsParentsCodeUntilItExecs) {
    const History history({mapping(1, 0x1000, 0x1000, "shell"), Fork{2, 2, 1, 1}, mapping(1, 0x5000, 0x1000, "later"),
                           ThreadSeen{2, 2, "tool", true}, mapping(2, 0x9000, 0x1000, "tool")});
    EXPECT_EQ(history.code_at(2, 0x1000, 2, 3), "shell");
    EXPECT_EQ(history.code_at(2, 0x5000, 2, 3), "[unmapped]");
    EXPECT_EQ(history.code_at(2, 0x1000, 5, 5), "[unmapped]");
    EXPECT_EQ(history.code_at(2, 0x1000, 2, 5), "shell");
    EXPECT_EQ(history.code_at(2, 0x9000, 2, 5), "tool");
}

TEST(Processes, WhatRanBeforeAnExecHasTheOldProgramsName) {
    const History history(
        {ThreadSeen{1, 1, "sh", true}, mapping(1, 0x1000, 0x1000, "sh"), ThreadSeen{1, 1, "tool", true}});
    EXPECT_EQ(history.processes.task(1, 2).thread.comm, "sh");
    EXPECT_EQ(history.processes.task(1, 3).thread.comm, "tool");
}

TEST(Processes, RunsOfOneProgramShareTheirBlocks) {
    const History history({mapping(1, 0x1000, 0x1000, "sh"), mapping(2, 0x1000, 0x1000, "make"),
                           ThreadSeen{1, 1, "tool", true}, mapping(1, 0x5000, 0x1000, "tool"),
                           ThreadSeen{2, 2, "tool", true}, mapping(2, 0x5000, 0x1000, "tool")});
    EXPECT_EQ(history.processes.task(1, 6).process->epochs.back().space,
              history.processes.task(2, 6).process->epochs.back().space);
}

TEST(Processes, AReusedIdIsAnotherProcess) {
    const History history({mapping(1, 0x1000, 0x1000, "first"), mapping(5, 0x1000, 0x1000, "second"), Fork{2, 2, 1, 1},
                           Fork{2, 2, 5, 5}});
    EXPECT_EQ(history.code_at(2, 0x1000, 3, 3), "first");
    EXPECT_EQ(history.code_at(2, 0x1000, 4, 4), "second");
}

TEST(Processes, TheWorkloadIncludesItsDescendants) {
    const History history({ThreadSeen{1, 1}, ThreadSeen{7, 7}, Fork{8, 8, 7, 7}, Fork{8, 9, 8, 8}, Fork{2, 2, 1, 1}},
                          {7});
    for (const int32_t tid : {7, 8, 9}) EXPECT_TRUE(history.processes.task(tid, 5).process->in_workload) << tid;
    for (const int32_t tid : {1, 2, 99}) EXPECT_FALSE(history.processes.task(tid, 5).process->in_workload) << tid;
}

}  // namespace
}  // namespace cstrace::decode
