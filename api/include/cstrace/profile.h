// The counts of one or more traces. Addresses are those that objdump shows for each binary.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cstrace {
inline namespace v0 {

// Execution that is not in a result. Filtered code, excluded exception levels and interrupts are not gaps.
struct Gap {
    std::string cause;        // as the manual names it: "missing-code"
    std::string detail;       // what it concerns, such as a binary or a sink
    std::string explanation;  // may be empty
    std::string remedy;
    uint64_t count = 0;
};

// One build of a program or a library. Everything else refers to it by its index in Profile::binaries().
struct Binary {
    std::string path;      // on the traced machine
    std::string build_id;  // empty if it has none
    uint64_t instructions = 0;
};

constexpr uint32_t unknown_binary = UINT32_MAX;

struct Thread {
    int32_t pid = -1;  // -1 if the trace has no threads
    int32_t tid = -1;
    std::string comm;
    uint64_t instructions = 0;
};

struct Function {
    uint32_t binary = 0;
    uint64_t address = 0;
    std::string name;  // demangled
    uint64_t instructions = 0;
    uint64_t calls = 0;  // runs of its first instruction, other than by its own loops
};

// Consecutive instructions that ran together. Ranges overlap where code is entered in the middle of another.
struct Range {
    uint32_t binary = 0;
    uint64_t start = 0;
    uint64_t end = 0;  // exclusive
    uint64_t count = 0;
};

// A conditional branch that ran.
struct Branch {
    uint32_t binary = 0;
    uint64_t address = 0;
    uint64_t taken = 0;
    uint64_t not_taken = 0;
};

// What an instruction does to the flow of control, if it is taken.
enum class Flow : uint8_t { none, jump, call, function_return, exception_return };

// A taken branch of any kind.
struct Edge {
    uint32_t binary = 0;
    uint32_t to_binary = 0;  // `unknown_binary` if the profile does not tell which
    uint64_t from = 0;
    uint64_t to = 0;
    uint64_t count = 0;
    Flow flow = Flow::jump;
};

// Never changes, is cheap to copy, outlives its Trace, and may be shared between threads.
class Profile {
public:
    // Reads what to_json() or `cstrace profile --format json` wrote.
    static Profile from_json(std::string_view text);
    // The sum. Binaries match by build ID, and neither the order nor the grouping of the additions matters.
    static Profile merge(std::span<const Profile> profiles);

    // The same bytes as `cstrace profile --format json`.
    std::string to_json() const;
    // Writes to_json() whole or not at all; compressed if `path` ends in ".json.zst".
    void save(const std::string& path) const;

    uint64_t instructions() const;
    bool complete() const;  // there are no gaps, so every count is exact
    bool emulated() const;  // some or all of it comes from an emulator
    bool filtered() const;  // an address filter left code out

    // Each call makes its list anew. Those with addresses are sorted by binary, and then by address.
    std::vector<Gap> gaps() const;
    std::vector<Binary> binaries() const;
    std::vector<Thread> threads() const;
    std::vector<Function> functions() const;
    std::vector<Range> ranges() const;
    std::vector<Branch> branches() const;
    std::vector<Edge> edges() const;

private:
    friend class Trace;
    struct Data;
    explicit Profile(Data data);

    std::shared_ptr<const Data> data_;
};

}  // namespace v0
}  // namespace cstrace
