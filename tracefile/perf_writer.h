// Writes a perf.data that perf 6.1 and later read too.
#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <ctime>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tracefile/trace.h"

namespace cstrace::tracefile {

struct PerfEvent {
    std::string name;           // "cs_etm//u"
    perf_event_attr attr{};     // with sample_id_all; with several events, each needs PERF_SAMPLE_IDENTIFIER
    std::vector<uint64_t> ids;  // from PERF_EVENT_IOC_ID, one for each descriptor
};

struct TraceUnit {
    int cpu = 0;
    std::string sink;      // its name in sysfs
    uint8_t trace_id = 0;  // a guess will do: the writer corrects it from the HW_ID records that pass through it
    Protocol protocol = Protocol::etmv4;
    Registers registers;  // `config` is the TRCCONFIGR that the driver derives from attr.config
    uint32_t auth_status = 0;
    std::optional<uint64_t> timestamp_source;  // ts_source in sysfs, unless that is absent or -1
};

// How the recorder gets the trace out of the sinks.
enum class RecordingMode : uint8_t {
    plain,     // as the kernel delivers it, while the workload runs on
    lossless,  // the workload is stopped whenever tracing is
    snapshot,  // the AUX rings overwrite themselves, and only the newest trace is kept
    emulated,  // there are no sinks: an emulator made the trace, and lost none
};

// What the cs_etm events are bound to: the `pid` or the `cpu` of perf_event_open.
enum class EventBinding : uint8_t { tasks, cpus };

enum class FileForm : uint8_t {
    file,
    directory,  // PATH/data, and an empty PATH/kcore_dir to be filled
    stream,     // perf's pipe mode, in which nothing is written twice
};

// What is known before the workload runs. The writer stores it at once, so that it survives a killed recorder.
struct RecordingStart {
    std::vector<PerfEvent> events;  // the cs_etm event first, if there is one
    std::vector<TraceUnit> units;   // none for a recording without trace
    RecordingMode mode = RecordingMode::plain;
    EventBinding binding = EventBinding::tasks;
    bool filtered = false;  // an address filter leaves code out
    std::optional<int> kernel_el;
    std::vector<int32_t> workload_pids;          // see Origin; empty unless other processes are traced by the way
    std::map<std::string, Bytes> embedded_code;  // ELF images by mapping name, such as "[vdso]"
    std::vector<std::string> command_line;
    std::vector<std::pair<std::string, std::string>> facts;  // for `info`, such as {"emulator", "QEMU 7.2"}
    FileForm form = FileForm::file;
    std::string strobing;          // if tracing is on for only part of the time, a sentence that says for how much
    std::optional<uint64_t> part;  // from 1, if the recording is cut into parts that each decode alone
};

// A path, or else a descriptor that stays the caller's and a name for messages.
struct Destination {
    std::string name;
    int fd = -1;
};

struct BuildId {
    std::string path;
    std::string id;  // hex
    bool kernel = false;
};

// One moment, by the clock of the records and by CLOCK_MONOTONIC, which a jitdump uses.
struct ClockPair {
    uint64_t record_time = 0;
    uint64_t monotonic_time = 0;
};

struct RecordingEnd {
    std::vector<BuildId> build_ids;  // those of write(Mapping) are added to these
    std::vector<Gap> losses;         // only those that the records do not show; TRUNCATED, for one, does
    std::string why_empty;           // used if the file turns out to hold no trace
    std::map<std::string, std::string> code_hashes;  // by path, of files that have no build ID
    // Those of them that changed during the recording. The hash holds only for the mappings of this inode.
    std::map<std::string, Inode> changed_files;
    std::vector<ClockPair> clock_pairs;          // in time order
    std::map<std::string, Bytes> embedded_code;  // as in RecordingStart, for images that were not known then
    std::optional<std::vector<ProcessConditions>> conditions;
    std::vector<std::string> notes;  // for every reader to pass on, such as why a snapshot was saved
};

// The sample_id fields at the end of a record that the recorder makes up. Records of one time keep their order in the
// file.
struct SampleId {
    int32_t pid = -1;  // these two are ignored for records that name a thread themselves
    int32_t tid = -1;
    uint64_t time = 0;
    int cpu = 0;
};

// Where trace bytes lay in their AUX ring.
struct AuxPosition {
    int cpu = -1;         // -1 for a per-thread buffer
    int32_t tid = -1;     // of a per-thread buffer
    uint64_t offset = 0;  // unwrapped, as in aux_tail
    uint32_t buffer = 0;  // tells per-thread buffers apart, from 0
};

// The file has a temporary name until start(), and vanishes if that never comes. After start(), a file that is not
// finished stays, and reads as an incomplete recording. Only its owner may read it. Not thread-safe.
class PerfWriter {
public:
    PerfWriter(const Destination& destination, const RecordingStart& recording);
    PerfWriter(const std::string& path, const RecordingStart& recording) : PerfWriter(Destination{path}, recording) {}
    ~PerfWriter();

    // Recording has really begun: the file gets its name, and whatever had that name becomes PATH.old.
    void start();
    // Where kcore, kallsyms and modules belong, in the directory form. It changes at start().
    std::string kcore_directory() const;

    // Whole records from the kernel's data ring.
    void write_records(Bytes records);
    // Trace from an AUX ring, in two pieces if the ring wrapped. Each AUX record must lie within one such call.
    void write_trace(const AuxPosition& position, Bytes first, Bytes second = {});

    // MMAP2 with the build ID or the code hash, or MMAP for the kernel and its modules.
    void write(const Mapping& mapping, const SampleId& sample_id = {});
    void write(const ThreadSeen& thread, const SampleId& sample_id = {});  // COMM
    void write(const Fork& fork, const SampleId& sample_id = {});
    void write_exit(const Fork& thread, const SampleId& sample_id);
    void write_itrace_start(const SampleId& sample_id);
    void write_hardware_id(uint8_t trace_id, uint32_t sink_hash, const SampleId& sample_id);
    // Announces one fragment. `flags` are PERF_AUX_FLAG_*.
    void write_aux(uint64_t offset, uint64_t size, uint64_t flags, const SampleId& sample_id);
    void write_lost(uint64_t records);
    void write_clock(const Clock& clock);  // TIME_CONV

    // A copy of an ELF file that may be gone or rebuilt by the time the recording is read.
    void write_binary(const CodeId& id, Bytes file);
    // A version of generated code takes its place in time with the first call, which returns its number. Its bytes may
    // follow at any later time, and more than once: the last call counts.
    uint64_t write_generated_mapping(int32_t pid, int32_t tid, uint64_t start, uint64_t size,
                                     const SampleId& sample_id);
    void write_generated_bytes(uint64_t version, Bytes bytes);
    void write_saved_memory(int32_t pid, const SavedMemory& memory);
    void write_jitdump(int32_t pid, Bytes file);
    void write_perf_map(int32_t pid, Bytes file);

    // Ends a pass over all rings, and hands what is buffered to the system.
    void finish_round();

    // Completes the file, starting it first if need be.
    void finish(const RecordingEnd& end = {});

    // For a recording in parts, after finish(): goes on in a new file, which begins with the threads and mappings that
    // exist. It too needs start(). Trace that is still to come may be as old as `oldest_trace`, in the records' time.
    void begin_next_part(const Destination& destination, uint64_t oldest_trace = UINT64_MAX);
    // Later parts need not describe this thread. It is as write_exit(), but leaves no record.
    void forget_thread(const SampleId& thread);

    // The processes that have mapped anonymous code so far, each with the path of its jitdump if it has mapped one.
    const std::map<int32_t, std::string>& jit_processes() const;
    // When the writer was made, by the clock that dates files.
    const timespec& start_time() const;
    // The paths of the mappings that were written with neither a build ID nor a code hash.
    const std::set<std::string>& unidentified_files() const;
    uint64_t trace_bytes() const;  // in all parts
    uint64_t file_bytes() const;   // in this one

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace cstrace::tracefile
