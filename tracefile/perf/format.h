// The layout of perf.data, beyond what <linux/perf_event.h> declares.
#pragma once

#include <linux/perf_event.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace cstrace::tracefile::perf {

constexpr std::string_view magic = "PERFILE2";
constexpr uint64_t pipe_header_size = 16;
constexpr size_t build_id_size = 20;

struct Section {
    uint64_t offset = 0;
    uint64_t size = 0;
};

struct FileHeader {
    std::array<char, 8> magic{};
    uint64_t size = sizeof(FileHeader);
    uint64_t attr_size = 0;  // of an attribute and the Section of its IDs
    Section attrs;
    Section data;
    Section unused;
    std::array<uint64_t, 4> features{};
};

// The body of an AUXTRACE record. `size` bytes of trace follow, outside the record.
struct Auxtrace {
    uint64_t size = 0;
    uint64_t offset = 0;
    uint64_t reference = 0;
    uint32_t index = 0;
    int32_t tid = -1;
    int32_t cpu = -1;
    uint32_t reserved = 0;
};

namespace record {
constexpr uint32_t hardware_id = 21;
constexpr uint32_t first_user_type = 64;
constexpr uint32_t attr = 64, event_type = 65, tracing_data = 66, build_id = 67, finished_round = 68, id_index = 69,
                   auxtrace_info = 70, auxtrace = 71, time_conv = 79, feature = 80, compressed = 81, compressed2 = 83;
constexpr uint32_t first_simpleperf_type = 32769;
}  // namespace record

namespace feature {
constexpr unsigned build_id = 2, hostname = 3, os_release = 4, version = 5, arch = 6, cpu_count = 7, command_line = 11,
                   event_names = 12, pmu_names = 16, auxtrace_index = 18;
constexpr unsigned simpleperf_meta = 129, simpleperf_branch_list = 133, simpleperf_initial_mappings = 134;
constexpr unsigned closing_note = 240;  // ours
constexpr unsigned count = 256;
}  // namespace feature

constexpr uint16_t misc_build_id_has_size = 1 << 15;
constexpr uint64_t aux_flag_raw = 0x100;

// The 24 bytes of an MMAP2 record that has no build ID.
struct Mmap2Inode {
    // cstrace puts a number of its own in `number`, and says so with one of these in `generation`.
    static constexpr uint64_t holds_code_hash = 0x4853414852545343;  // "CSTRHASH"
    static constexpr uint64_t holds_version = 0x45444f4352545343;    // "CSTRCODE": a version of generated code

    uint64_t device = 0;  // the major number, and then the minor
    uint64_t number = 0;
    uint64_t generation = 0;
};

// The payload of an AUX_OUTPUT_HW_ID record.
struct HardwareId {
    uint64_t word = 0;

    static HardwareId of(uint8_t trace_id, uint32_t sink_hash) {
        return {trace_id | uint64_t{sink_hash} << 8 | uint64_t{1} << 56};
    }
    uint8_t trace_id() const { return word & 0x7f; }
    uint32_t sink_hash() const { return (word >> 56 & 15) >= 1 ? static_cast<uint32_t>(word >> 8) : 0; }
    unsigned major_version() const { return word >> 60; }
};

}  // namespace cstrace::tracefile::perf
