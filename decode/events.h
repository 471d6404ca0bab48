// Path events: what both engines produce and every report consumes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "base/code_id.h"
#include "disasm/branch.h"
#include "disasm/image.h"
#include "etm/exceptions.h"
#include "tracefile/gap.h"

namespace cstrace::decode {

using tracefile::Gap;
using tracefile::GapCause;
using tracefile::GapCounts;

// A file of code that the trace refers to.
struct Binary {
    std::string path;  // as it was on the traced machine
    std::string build_id;
    std::shared_ptr<const disasm::Image> image;  // null if no usable copy was found
    Gap absence{GapCause::missing_code};         // what running it costs, if there is no image
    std::string code_hash;                       // see CodeId
    std::optional<Gap> caveat;                   // why the image may not be the code that ran

    CodeId id() const { return {build_id, code_hash}; }
};

struct Thread {
    uint32_t id = 0;   // dense, in order of creation
    int32_t pid = -1;  // -1 where the trace has no threads
    int32_t tid = -1;
    std::string comm;  // its last name before any exec, which begins another Thread
};

struct Location {
    const Binary* binary = nullptr;  // null if nothing was mapped there
    uint64_t address = 0;            // as objdump shows it; the address at run time if the binary has no image
    uint64_t bias = 0;

    uint64_t runtime_address() const { return address + bias; }
};

// Consecutive instructions, of which only the last can be a branch. Made once, and valid until the decode returns.
struct Block {
    uint32_t id = 0;  // dense, so that consumers can keep what they work out about a block in a vector
    Location start;   // its binary always has an image
    uint32_t size = 0;
    uint32_t instructions = 0;
    uint8_t last_size = 4;
    disasm::Isa isa = disasm::Isa::a64;
    // Flow::none if an exception or the end of the code cut the block short. ETMv3 traces every instruction alone.
    disasm::Branch last;
    bool condition_failed = false;  // ETMv3 also tells this of instructions that are no branch
    Location target;                // of a direct A64 branch; for any other branch, see PathListener::on_target

    uint64_t end() const { return start.address + size; }
    uint64_t last_address() const { return end() - last_size; }
    bool has_fixed_target() const { return last.is_branch() && !last.indirect && isa == disasm::Isa::a64; }
};

// What on_run() and the on_target() before it would tell.
struct Run {
    const Block* block;
    const Block* branched_from;  // null unless `block` is the target of an indirect branch
    bool taken;
};

// Up to 24 runs in a row, usually those of one atom packet. Equal groups have one ID within a walk, and IDs are dense,
// so a consumer can work out once what a whole group means to it.
struct RunGroup {
    const Block* const* blocks = nullptr;
    const Block* branched_from = nullptr;  // as in Run, for the first block
    uint32_t size = 0;
    uint32_t taken = 0;  // one bit for each run, the first in bit 0
    uint32_t instructions = 0;

    Run operator[](uint32_t index) const {
        return {blocks[index], index == 0 ? branched_from : nullptr, (taken >> index & 1) != 0};
    }
    Run back() const { return (*this)[size - 1]; }
};

// Groups that ran one after another.
struct GroupedRuns {
    static constexpr size_t most_groups = 2048;

    std::span<const uint32_t> ids;    // never empty
    std::span<const RunGroup> table;  // by ID. It grows, and moves as it does.
    uint64_t instructions = 0;
};

struct Context {
    size_t source = 0;               // index into Trace::sources
    const Thread* thread = nullptr;  // never null in an event
    uint8_t exception_level = 0;
    uint32_t pauses = 0;  // how often the recorder has paused the workload so far
    // In a walk: the instructions that this thread has run so far. Instruction numbers start at 1.
    uint64_t executed = 0;

    bool operator==(const Context& other) const {
        return source == other.source && thread == other.thread && exception_level == other.exception_level &&
               pauses == other.pauses;
    }
};

// Names one sequence of instructions: a thread, or a CPU where the trace has no threads. The idle threads all
// have the ID 0, so they too are told apart by CPU. Keys sort in order of creation.
using ThreadKey = std::pair<uint32_t, size_t>;

inline ThreadKey thread_key_of(const Context& context) {
    return {context.thread->id, context.thread->tid > 0 ? 0 : context.source};
}

// How far a thread has got by the end of a stretch; see PathIndex.
struct ThreadProgress {
    ThreadKey thread;
    uint64_t executed = 0;
};

struct Exception {
    uint16_t number = 0;  // as in the trace, so its meaning depends on the protocol and the core
    etm::ExceptionKind kind = etm::ExceptionKind::other;
    std::string_view name;    // "system call", "IRQ", "data fault"
    bool has_return = false;  // whether `preferred_return` is known
    Location preferred_return;
};

class PathListener {
public:
    virtual ~PathListener() = default;

    // Whose events follow. It comes before the first run, and again whenever any field changes.
    virtual void on_context(const Context& /*context*/) {}
    // Every instruction of `block` ran. `taken` tells how the last went, and is false unless that is a branch.
    virtual void on_run(const Block& /*block*/, bool /*taken*/) {}
    // Where the last run's taken branch went, if it has no fixed target. Absent if the trace does not tell.
    virtual void on_target(const Block& /*from*/, const Location& /*to*/) {}
    // Many of those two at once. A consumer that is hot enough can do better than to take them apart.
    virtual void on_runs(std::span<const Run> runs) {
        for (const Run& run : runs) {
            if (run.branched_from != nullptr) on_target(*run.branched_from, run.block->start);
            on_run(*run.block, run.taken);
        }
    }
    // The form in which most runs come from the block engine. The default passes them to on_runs().
    virtual void on_groups(const GroupedRuns& groups);
    virtual void on_exception(const Exception& /*exception*/) {}
    // Tracing stopped and starts again with nothing lost: a filter, an excluded exception level or a new fragment.
    virtual void on_trace_on() {}
    // Dates what came before.
    virtual void on_timestamp(uint64_t /*ticks*/) {}
    // Cycles since the last count, up to the end of `last_run`, which is null if the code that ran last is not known.
    virtual void on_cycles(uint32_t /*elapsed*/, const Block* /*last_run*/) {}
    virtual void on_gap(const Gap& /*gap*/) {}

    // Polled now and then, so that a consumer that has seen enough can end the decode early.
    virtual bool wants_more() const { return true; }
    // Asked before each stretch of a trace that has been walked once already, with the threads that have events in it.
    virtual bool can_skip(std::span<const ThreadProgress> /*threads*/) const { return false; }
};

}  // namespace cstrace::decode
