// The shared memory through which the plugin hands trace to the recorder.
//
// Each traced thread has a slot. The thread's encoder and its unfinished fragment are in the slot too, so that the
// recorder can finish the trace of a thread that dies without warning.
#pragma once

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <cstdint>
#include <cstring>
#include <ctime>

#include "etm/encoder.h"

namespace cstrace::capture::qemu {

constexpr uint64_t guest_page_size = 4096;

// From 8.2 on, QEMU maps a vdso of its own, which is a whole ELF file in one page.
constexpr const char* vdso_name = "[vdso]";
using VdsoImage = std::array<uint64_t, guest_page_size / 8>;

// Before that, QEMU returns from signal handlers through an anonymous page that starts with `mov x8, #139; svc #0`.
constexpr std::array<uint32_t, 2> trampoline_code{0xd2801168, 0xd4000001};
constexpr const char* trampoline_name = "[sigpage]";

inline uint64_t monotonic_time() {
    timespec now{};
    ::clock_gettime(CLOCK_MONOTONIC, &now);
    return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000 + static_cast<uint64_t>(now.tv_nsec);
}

// The next instruction at which a thread could leave its block. The instructions before it have run, or will
// without fail. In `add; ldr; add; str; b.ne` the checkpoints are the load, the store and the branch.
//
// A checkpoint is one word, a kind above an address, so that QEMU's generated code can advance it with an addition.
struct Checkpoint {
    enum class Kind : uint8_t { nothing, access, other, trap, conditional, jump, system_call };

    static constexpr uint64_t encoding = 0;                 // the plugin is changing the slot
    static constexpr uint64_t faulted = uint64_t{1} << 63;  // the host has raised SIGSEGV or SIGBUS in this block

    static constexpr uint64_t word(Kind kind, uint64_t address) { return static_cast<uint64_t>(kind) << 56 | address; }
    static constexpr Kind kind(uint64_t word) { return static_cast<Kind>(word >> 56 & 0x7f); }
    static constexpr uint64_t address(uint64_t word) { return word << 8 >> 8; }
};

// What a thread tells the recorder. A slot holds one message at a time.
struct Message {
    enum class Kind : uint8_t {
        started,          // the text is the thread's name
        mapping,          // the text is its path
        version,          // like a mapping, but of generated code, whose bytes follow in some slot's CodeLog
        fragment,         // the text is the thread's name
        conditions_full,  // the thread waits while the recorder empties its ConditionTable
        code_log_full,    // likewise for its CodeLog
        ended,
    };

    Kind kind = Kind::started;
    uint64_t time = 0;
    int32_t parent_pid = 0;  // started; 0 for the program's first thread
    int32_t parent_tid = 0;
    uint32_t mapping_id = 0;  // mapping and version
    uint64_t start = 0;
    uint64_t size = 0;
    uint64_t file_offset = 0;
    uint32_t buffer = 0;  // fragment
    uint64_t fired = 0;   // fragment: if the trigger has fired in it, the call's nanoseconds, and at least 1
};

// A path, or a thread's name.
struct FixedString {
    std::array<char, PATH_MAX> characters;

    void assign(const char* text) {
        const size_t size = ::strnlen(text, characters.size() - 1);
        std::memcpy(characters.data(), text, size);
        characters[size] = 0;
    }
};

// Unformatted trace that starts with a synchronisation point.
struct FragmentBuffer {
    static constexpr size_t wanted_size = 256 << 10;

    std::atomic<size_t> size;  // the recorder clears it
    std::array<uint8_t, wanted_size + 4 * etm::sync_period> bytes;
};

// A condition with no branch, in one word: 28 bits of mapping ID, 32 of instruction index in the file, 4 of condition.
struct ConditionKey {
    static constexpr uint32_t id_mask = (1U << 28) - 1;

    static constexpr uint64_t word(uint32_t mapping_id, uint64_t file_offset, unsigned condition) {
        return uint64_t{mapping_id} << 36 | uint64_t{static_cast<uint32_t>(file_offset / 4)} << 4 | condition;
    }
    static constexpr uint32_t mapping_id(uint64_t word) { return word >> 36; }
    static constexpr uint64_t file_offset(uint64_t word) { return uint64_t{static_cast<uint32_t>(word >> 4)} * 4; }
    static constexpr unsigned condition(uint64_t word) { return word & 15; }
};

// The outcomes that a thread has counted since the recorder last read them, which it does only when the table is full
// or the thread has ended.
struct ConditionTable {
    static constexpr size_t capacity = 8192;

    struct Entry {
        uint64_t key;
        std::array<uint64_t, 2> outcomes;  // failed, held
    };

    std::atomic<uint32_t> size;
    std::array<Entry, capacity> entries;
};

// Generated code that has run. Each entry is three words, for a version's mapping ID, a byte offset in the version and
// a number of instructions, and then those instructions.
struct CodeLog {
    static constexpr size_t header_size = 3;

    std::atomic<uint32_t> size;
    std::array<uint32_t, 8192> words;
};

// The recorder's answer to a `mapping` message: where the trigger's function starts.
struct TriggerEntries {
    uint32_t mapping_id;
    uint32_t count;  // the thread clears it
    std::array<uint64_t, 64> addresses;
};

struct Slot {
    using Encoder = etm::Encoder<etm::FixedBuffer<etm::sync_period + 512>>;

    // The checkpoint starts a page, which may be mapped at a second address. It has a cache line to itself, since some
    // processors miss each time that a line is reached through another address.
    std::atomic<uint64_t> checkpoint;
    alignas(64) std::atomic<size_t> limit;  // the thread leaves its fast path when the encoder holds this many bytes
    Encoder encoder;

    int32_t pid;
    int32_t tid;
    // When code that the open fragment may refer to was first unmapped or changed; 0 if none was.
    std::atomic<uint64_t> cut_time;
    uint64_t last_time;  // of the thread's start or its last fragment
    std::atomic<bool> in_exec;
    FixedString exec_path;
    FixedString program;  // its path

    std::atomic<uint32_t> posted;  // a futex: 1 while `message` and `text` wait for the recorder
    Message message;
    FixedString text;

    ConditionTable conditions;
    CodeLog code;
    TriggerEntries trigger_entries;
    uint64_t fired;  // for the next `fragment` message

    std::atomic<uint32_t> filling;
    std::array<FragmentBuffer, 2> buffers;

    // Moves the encoder's packets to the open fragment.
    void flush_encoder() {
        encoder.flush_atoms();
        FragmentBuffer& buffer = buffers[filling & 1];
        const std::span<const uint8_t> packets = encoder.bytes();
        std::memcpy(buffer.bytes.data() + buffer.size, packets.data(), packets.size());
        buffer.size += packets.size();
        encoder.clear();
    }

    // Has the thread end its fragment at its next block. Any thread may call this.
    void cut(uint64_t now) {
        uint64_t none = 0;
        cut_time.compare_exchange_strong(none, now);
        limit = 0;
    }

    // Dates the open fragment so that it comes before any mapping that replaces its code.
    uint64_t take_fragment_time() {
        const uint64_t now = monotonic_time();
        const uint64_t cut = cut_time.exchange(0);
        return last_time = std::max(last_time, cut != 0 ? cut : now);
    }

    void wake_thread() { ::syscall(SYS_futex, &posted, FUTEX_WAKE, 1, nullptr, nullptr, 0); }
};

// The segment starts as zeros, and only the pages that are used take memory.
struct Channel {
    static constexpr uint64_t this_layout = uint64_t{3} << 32 | sizeof(Slot);
    static constexpr size_t slot_count = 1024;

    uint64_t layout;
    int32_t recorder_pid;
    bool timestamps;
    bool measures_conditions;
    bool is_in_parts;  // each fragment's conditions must then be known apart
    bool has_trigger;
    uint64_t slower_than;       // in nanoseconds; 0 if any call fires the trigger
    pthread_mutex_t recording;  // robust, and held by the recorder, so that its death shows
    std::atomic<bool> closed;

    std::atomic<uint32_t> children_without_slot;  // forked, but without a slot yet
    std::atomic<uint32_t> untraced_threads;       // they found no free slot
    std::atomic<uint32_t> lost_branches;          // a signal came, and QEMU did not tell where

    std::atomic<bool> lacks_conditions;  // some QEMU could not show its flags
    std::atomic<bool> lacks_registers;   // or any register

    std::atomic<uint32_t> last_mapping_id;
    VdsoImage vdso;  // valid once it has been announced

    std::array<std::atomic<bool>, slot_count> taken;

    // Slots follow, each at the start of a page, whatever the host's page size.
    static constexpr size_t largest_page = 64 << 10;
    static constexpr size_t slot_stride = (sizeof(Slot) / largest_page + 1) * largest_page;
    static constexpr size_t size = largest_page + slot_count * slot_stride;

    Slot& slot(size_t index) {
        return *reinterpret_cast<Slot*>(reinterpret_cast<uint8_t*>(this) + largest_page + index * slot_stride);
    }
};

}  // namespace cstrace::capture::qemu
