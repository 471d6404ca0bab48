// The counts of one or more traces. Addresses are those that objdump shows for each binary.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "decode/events.h"

namespace cstrace::decode {

struct RangeCount {
    uint64_t start = 0;
    uint64_t end = 0;  // exclusive
    disasm::Isa isa = disasm::Isa::a64;
    uint64_t count = 0;

    bool operator==(const RangeCount&) const = default;
};

// A conditional branch that ran.
struct BranchCount {
    uint64_t address = 0;
    uint64_t taken = 0;
    uint64_t not_taken = 0;

    bool operator==(const BranchCount&) const = default;
};

// A condition with no branch that ran, such as a CSEL. The outcomes are those of the condition as it is encoded.
struct ConditionCount {
    uint64_t address = 0;
    uint64_t held = 0;
    uint64_t failed = 0;

    bool operator==(const ConditionCount&) const = default;
};

// A taken branch of any kind.
struct EdgeCount {
    static constexpr std::string_view unknown_binary = "[unknown]";

    uint64_t from = 0;
    uint64_t to = 0;        // 0 if the trace does not tell, or there is no copy of the code there
    std::string to_binary;  // empty for the same binary; otherwise its path, or `unknown_binary`
    disasm::Flow flow = disasm::Flow::jump;
    bool indirect = false;
    uint64_t count = 0;

    bool operator==(const EdgeCount&) const = default;
};

struct FunctionCount {
    uint64_t address = 0;
    std::string name;  // demangled
    uint64_t instructions = 0;
    uint64_t calls = 0;   // runs of its first instruction, other than by its own loops
    uint64_t cycles = 0;  // 0 unless the trace has cycle counts

    bool operator==(const FunctionCount&) const = default;
};

// The code of one binary that one test ran. Each list is sorted.
struct TestReach {
    std::string name;
    std::vector<std::pair<uint64_t, uint64_t>> spans;  // start and exclusive end; no two touch
    std::vector<uint64_t> taken;                       // conditional branches, by address
    std::vector<uint64_t> not_taken;

    bool operator==(const TestReach&) const = default;
};

// Every list is sorted by its address fields, in the order that they are declared.
struct BinaryProfile {
    std::string path;
    std::string build_id;
    uint64_t instructions = 0;             // includes code that no symbol covers
    std::vector<FunctionCount> functions;  // those that ran
    std::vector<RangeCount> ranges;        // these overlap where code is entered in the middle of another range
    std::vector<BranchCount> branches;
    std::vector<EdgeCount> edges;
    std::vector<ConditionCount> conditions;  // only an emulator measures these

    std::string code_hash;                       // tells builds apart where there is no build ID; otherwise empty
    std::shared_ptr<const disasm::Image> image;  // not stored, so null in a profile that was read back
    std::vector<TestReach> tests;                // by name; empty unless the profile was divided by test

    bool operator==(const BinaryProfile&) const = default;
};

struct SourceCount {
    std::string sink;
    uint8_t trace_id = 0;
    std::optional<int> cpu;
    uint64_t instructions = 0;

    bool operator==(const SourceCount&) const = default;
};

struct ThreadCount {
    int32_t pid = 0;
    int32_t tid = 0;
    std::string comm;
    uint64_t instructions = 0;

    bool operator==(const ThreadCount&) const = default;
};

struct Profile {
    uint64_t instructions = 0;
    bool emulated = false;             // some or all of it comes from an emulator
    bool filtered = false;             // an address filter left code out
    bool conditions_measured = false;  // in all of it; otherwise an outcome with no count may still have happened
    GapCounts gaps;
    std::vector<SourceCount> sources;
    std::vector<ThreadCount> threads;
    std::vector<BinaryProfile> binaries;  // those that ran, by path and then build ID

    bool complete() const { return gaps.empty(); }
    bool operator==(const Profile&) const = default;
};

// Adds `more` to `total`. Binaries match by build ID, so different builds never add up by address. The result does not
// depend on the order or the grouping of the additions.
void merge(Profile& total, const Profile& more);

}  // namespace cstrace::decode
