// The one model that every container is read into.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/bytes.h"
#include "base/code_id.h"
#include "base/files.h"
#include "etm/protocol.h"
#include "tracefile/conditions.h"
#include "tracefile/gap.h"
#include "tracefile/generated/code.h"

namespace cstrace::tracefile {

using etm::Core;
using etm::Protocol;
using etm::Registers;

// One trace unit.
struct Source {
    std::string sink;  // that it writes to; a snapshot calls this a buffer
    uint8_t trace_id = 0;
    std::optional<int> cpu;
    Protocol protocol = Protocol::etmv4;
    Core core = Core::v8a;
    Registers registers;
    std::optional<size_t> memory;  // index into Trace::memories; without one, code comes from the side-band
};

enum class Framing : uint8_t {
    none,    // the bytes of one source
    memory,  // 16-byte frames, as in a sink
    port,    // frames with sync words between them, as a trace port sends them
    dstream  // the same, in 512-byte blocks that each end in 8 bytes of the probe's own
};

// The sources whose bytes a fragment can hold. Trace IDs are unique within one route.
struct Route {
    Framing framing = Framing::memory;
    std::vector<size_t> sources;     // indices into Trace::sources; exactly one if there is no framing
    std::vector<uint8_t> other_ids;  // STM and ITM, whose bytes are skipped and are no gap
};

// Trace from one start of a sink to the next stop. Neighbours are not continuous.
struct Fragment {
    Bytes data;
    size_t route = 0;
    // Side-band records before index `begin` came before all of this trace, and those from `end` on came after it.
    size_t begin = 0;
    size_t end = 0;
    std::optional<int32_t> tid;  // set if the container knows that only this thread ran
    uint32_t pauses = 0;         // how often the recorder had paused the workload before this trace
    std::optional<Gap> lost_before;
    std::optional<Gap> lost_after;
};

// Tells apart the files that have had one path. A field is 0 if it is unknown.
struct Inode {
    uint64_t device = 0;
    uint64_t number = 0;
    uint64_t generation = 0;  // file systems give a new file the number of a deleted one

    bool differs_from(const Inode& other) const {
        const auto differ = [](uint64_t one, uint64_t two) { return one != 0 && two != 0 && one != two; };
        return differ(number, other.number) || differ(generation, other.generation);
    }
};

// Executable memory. A later mapping replaces whatever it overlaps.
struct Mapping {
    int32_t pid = 0;  // ignored for the kernel
    int32_t tid = 0;
    bool kernel = false;
    uint64_t start = 0;
    uint64_t size = 0;
    uint64_t file_offset = 0;  // for "[kernel.kallsyms]SYMBOL", that symbol's address at run time
    std::string path;
    std::string build_id;   // lower-case hex, possibly padded with zeros; empty if unknown
    std::string code_hash;  // see CodeId
    Inode inode;            // from a record that has no build ID

    CodeId id() const { return {build_id, code_hash}; }
};

// A thread exists. It may have a new name, and may have replaced its process's program.
struct ThreadSeen {
    int32_t pid = 0;
    int32_t tid = 0;
    std::string comm;  // empty: unchanged
    bool exec = false;
};

struct Fork {
    int32_t pid = 0;
    int32_t tid = 0;
    int32_t parent_pid = 0;
    int32_t parent_tid = 0;
};

using SideBand = std::variant<Mapping, ThreadSeen, Fork, GeneratedCode>;

// The exception levels and security states in which a dump is visible.
namespace space {
constexpr uint8_t el1_secure = 1, el1_non_secure = 2, el2 = 4, el3 = 8, el2_secure = 16, any = 31;
}

// Code given by address, in a snapshot or with --image.
struct Dump {
    std::string path;
    std::string name;  // what reports call it, if not its path
    // An ELF file with no offset or length is loaded by its segments. `address` is then its load bias if
    // `address_is_bias`, and otherwise where its lowest segment lies (0: where it was linked).
    uint64_t address = 0;
    bool address_is_bias = false;
    std::optional<uint64_t> offset;
    std::optional<uint64_t> length;
    uint8_t spaces = space::any;
};

// Who made the trace, and how.
struct Origin {
    std::string container;  // "perf.data", "snapshot", "raw dump", "archive"
    std::string recorder;   // "cstrace 0.1.0", "perf 6.12", "simpleperf"
    std::vector<std::string> command_line;
    bool emulated = false;
    bool filtered = false;         // an address filter left code out
    bool traces_kernel = false;    // the kernel's exception level was not excluded
    std::optional<int> kernel_el;  // 1 or 2, if the container tells
    std::optional<uint64_t> part;  // from 1, if this is one of the files that a recording was cut into
    // If not empty, other processes were traced only by the way: reports show these and their descendants.
    std::vector<int32_t> workload_pids;
    // Further facts for `info`, in order, such as {"kernel", "6.12.122"}.
    std::vector<std::pair<std::string, std::string>> facts;
};

// Converts trace timestamps to the side-band's nanoseconds.
struct Clock {
    uint64_t shift = 0;
    uint64_t multiplier = 1;
    uint64_t zero = 0;
    uint64_t cycles = 0;
    uint64_t mask = ~uint64_t{0};

    uint64_t nanoseconds(uint64_t ticks) const {
        const uint64_t extended = cycles + ((ticks - cycles) & mask);
        return zero + static_cast<uint64_t>((static_cast<__uint128_t>(extended) * multiplier) >> shift);
    }
};

struct Trace {
    std::string path;
    Origin origin;
    std::vector<Source> sources;
    std::vector<Route> routes;
    std::vector<Fragment> fragments;  // in time order; some may be empty and only carry a loss
    std::vector<SideBand> side_band;  // in time order
    std::vector<std::vector<Dump>> memories;
    std::vector<Gap> losses;         // those that belong to no fragment
    std::vector<std::string> notes;  // worth telling the user, but no gap
    std::string why_empty;           // the likely cause, if there are no trace bytes
    std::optional<Clock> clock;      // only if every source's timestamps can be converted

    std::optional<std::vector<ProcessConditions>> conditions;  // nothing unless the recorder measured them all

    // Code that came with the trace.
    std::string code_directory;                  // searched like --symfs, and before it
    std::string kcore_directory;                 // holds kcore, kallsyms and modules
    std::map<std::string, Bytes> embedded_code;  // ELF images by mapping name, such as "[vdso]"
    // Copies of binaries that were rebuilt or deleted, by CodeId::name(): in the recording, each in parts, or beside
    // it.
    std::map<std::string, std::vector<Bytes>> saved_binaries;
    std::string saved_binary_directory;
    std::map<int32_t, JitProcess> jit_processes;  // by process ID
    std::vector<std::string> jit_files;  // the jitdumps and perf maps that were read from outside the recording

    // What the byte spans and directories above live in.
    std::vector<std::shared_ptr<const MappedFile>> files;
    std::vector<std::shared_ptr<const void>> storage;
};

}  // namespace cstrace::tracefile
