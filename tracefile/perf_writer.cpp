#include "tracefile/perf_writer.h"

#include <sys/mman.h>
#include <sys/utsname.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <set>
#include <tuple>

#include "base/error.h"
#include "base/mapping_names.h"
#include "base/text.h"
#include "tracefile/perf/attachments.h"
#include "tracefile/perf/auxtrace_info.h"
#include "tracefile/perf/format.h"
#include "tracefile/perf/live_side_band.h"
#include "tracefile/perf/recorder_note.h"
#include "tracefile/recording_file.h"

namespace cstrace::tracefile {
namespace {

// perf 6.1 refuses attributes that are longer than its own. The later fields matter to no decoder.
constexpr uint32_t stored_attr_size = PERF_ATTR_SIZE_VER7;

void put_attr(ByteWriter& out, perf_event_attr attr) {
    attr.size = stored_attr_size;
    out.append({reinterpret_cast<const uint8_t*>(&attr), stored_attr_size});
}

void put_sized_string(ByteWriter& out, std::string_view text) {
    ByteWriter padded;
    padded.c_string(text).align();
    out.put(static_cast<uint32_t>(padded.size())).append(padded.bytes());
}

struct BuildIdField {
    std::array<uint8_t, perf::build_id_size> bytes{};
    uint8_t size = 0;

    explicit BuildIdField(std::string_view hex) {
        for (; size < bytes.size() && hex.size() >= 2; hex.remove_prefix(2)) {
            bytes[size++] = parse_number(fmt::format("0x{}", hex.substr(0, 2))).value_or(0);
        }
    }
};

ByteWriter framed(uint32_t type, uint16_t misc, const ByteWriter& body) {
    const size_t size = sizeof(perf_event_header) + body.size();
    if (size > UINT16_MAX) fail("a record of type {} needs {} bytes, more than perf.data allows", type, size);
    ByteWriter record;
    record.put(perf_event_header{type, misc, static_cast<uint16_t>(size)}).append(body.bytes());
    return record;
}

ByteWriter build_id_entry(const BuildId& file) {
    const BuildIdField id(file.id);
    ByteWriter body;
    body.put(int32_t{-1}, id.bytes, uint32_t{id.size});
    body.c_string(file.path.starts_with(kernel_mapping_name) ? kernel_mapping_name : file.path).align();
    return framed(perf::record::build_id,
                  perf::misc_build_id_has_size | (file.kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER), body);
}

// The size of a record's sample_id fields from that for `bit` on. Only PERF_SAMPLE_IDENTIFIER may follow that field.
size_t trailer_size_from(uint64_t sample_type, uint64_t bit) {
    return 8 * std::popcount(sample_type & (bit | PERF_SAMPLE_IDENTIFIER));
}

// Parts share one copy, where the file system has hard links.
void link_kernel_code(const std::string& from, const std::string& to) {
    namespace fs = std::filesystem;
    std::error_code error;
    fs::copy(from, to, fs::copy_options::recursive | fs::copy_options::create_hard_links, error);
    if (error) fs::copy(from, to, fs::copy_options::recursive | fs::copy_options::skip_existing, error);
    if (error) fail("cannot copy the kernel's code to {}: {}", to, error.message());
}

}  // namespace

struct PerfWriter::State {
    State(const Destination& to, const RecordingStart& start);

    void write_header_and_attrs();
    void write_stream_header();
    void finish_stream(const RecordingEnd& end);
    void write_record(uint32_t type, uint16_t misc, const ByteWriter& body) {
        const ByteWriter record = framed(type, misc, body);
        file.append(record.bytes());
        if (recording.part) live.add(record.bytes());
    }
    void write_with_sample_id(uint32_t type, uint16_t misc, ByteWriter& body, const SampleId& sample_id);
    void write_mmap2(const Mapping& mapping, const perf::Mmap2Inode& inode, const SampleId& sample_id);
    void attach(AttachmentKind kind, std::string_view key, Bytes bytes) {
        write_attachment(kind, key, bytes,
                         [this](const ByteWriter& body) { write_record(perf::record::event_type, 0, body); });
    }
    void learn_mapping(int32_t pid, std::string_view path) {
        if (is_jitdump_mapping(path)) jit_processes[pid] = path;
        if (is_anonymous_mapping(path)) jit_processes.try_emplace(pid);
    }
    void learn_trace_id(int cpu, uint8_t trace_id);
    ByteWriter info_record() const;
    std::map<unsigned, ByteWriter> features(const RecordingEnd& end) const;
    void overwrite_header() { file.overwrite(0, ByteWriter().put(header).bytes()); }

    RecordingFile file;
    RecordingStart recording;
    perf::FileHeader header;
    std::set<int> cpus_with_real_id;
    std::vector<uint64_t> auxtrace_offsets;
    std::set<std::tuple<std::string, std::string, bool>> build_ids;
    std::set<std::string> unidentified_files;
    std::map<int32_t, std::string> jit_processes;
    timespec start_time{};
    uint64_t generated_versions = 0;
    uint64_t trace_bytes = 0;
    uint64_t info_offset = 0;
    uint64_t round_start = 0;
    std::optional<Clock> clock;
    LiveSideBand live;
};

PerfWriter::State::State(const Destination& to, const RecordingStart& start)
    : file(to.fd >= 0 ? RecordingFile(to.fd, to.name) : RecordingFile(to.name, start.form == FileForm::directory)),
      recording(start),
      live(start.workload_pids) {
    if (recording.events.empty()) throw std::logic_error("a perf.data needs an event");
    recording.form == FileForm::stream ? write_stream_header() : write_header_and_attrs();
    info_offset = file.size();
    if (!recording.units.empty()) file.append(info_record().bytes());
    file.flush();
}

void PerfWriter::State::write_stream_header() {
    file.append(ByteWriter().append(as_bytes(perf::magic)).put(perf::pipe_header_size).bytes());
    for (const PerfEvent& event : recording.events) {
        ByteWriter body;
        put_attr(body, event.attr);
        for (const uint64_t id : event.ids) body.put(id);
        write_record(perf::record::attr, 0, body);
    }
    attach(AttachmentKind::note, opening_note_key, opening_note(recording).bytes());
}

// Each section becomes a record, which cannot be long. The notes and the build IDs have records of their own.
void PerfWriter::State::finish_stream(const RecordingEnd& end) {
    for (const auto& [path, id, kernel] : build_ids) file.append(build_id_entry({path, id, kernel}).bytes());
    for (const auto& [bit, section] : features(end)) {
        namespace feature = perf::feature;
        constexpr size_t longest = 60 << 10;
        if (bit == feature::build_id || bit == feature::auxtrace_index || bit == feature::closing_note) continue;
        if (section.size() < longest)
            write_record(perf::record::feature, 0, ByteWriter().put(uint64_t{bit}).append(section.bytes()).align());
    }
    attach(AttachmentKind::note, closing_note_key, closing_note(end).bytes());
    file.flush();
}

// The data size stays 0 until finish(), which is how a killed perf leaves its files too.
void PerfWriter::State::write_header_and_attrs() {
    const ByteWriter note = opening_note(recording);
    const uint64_t ids_offset = sizeof header + note.size();
    ByteWriter ids;
    ByteWriter attrs;
    for (const PerfEvent& event : recording.events) {
        put_attr(attrs, event.attr);
        attrs.put(perf::Section{ids_offset + ids.size(), event.ids.size() * sizeof(uint64_t)});
        for (const uint64_t id : event.ids) ids.put(id);
    }
    std::ranges::copy(perf::magic, header.magic.begin());
    header.attr_size = stored_attr_size + sizeof(perf::Section);
    header.attrs = {ids_offset + ids.size(), attrs.size()};
    header.data = {header.attrs.offset + attrs.size(), 0};
    file.append(ByteWriter().put(header).append(note.bytes()).append(ids.bytes()).append(attrs.bytes()).bytes());
}

void PerfWriter::State::write_with_sample_id(uint32_t type, uint16_t misc, ByteWriter& body,
                                             const SampleId& sample_id) {
    const PerfEvent& event = recording.events.front();
    const uint64_t fields = event.attr.sample_id_all ? event.attr.sample_type : 0;
    const uint64_t id = event.ids.empty() ? 0 : event.ids.front();
    body.align();
    if ((fields & PERF_SAMPLE_TID) != 0) body.put(sample_id.pid, sample_id.tid);
    if ((fields & PERF_SAMPLE_TIME) != 0) body.put(sample_id.time);
    if ((fields & PERF_SAMPLE_ID) != 0) body.put(id);
    if ((fields & PERF_SAMPLE_STREAM_ID) != 0) body.put(id);
    if ((fields & PERF_SAMPLE_CPU) != 0) body.put(int32_t{sample_id.cpu}, uint32_t{0});
    if ((fields & PERF_SAMPLE_IDENTIFIER) != 0) body.put(id);
    write_record(type, misc, body);
}

// `inode` is used only if the mapping has no build ID.
void PerfWriter::State::write_mmap2(const Mapping& mapping, const perf::Mmap2Inode& inode, const SampleId& sample_id) {
    learn_mapping(mapping.pid, mapping.path);
    const BuildIdField id(mapping.build_id);
    ByteWriter body;
    body.put(mapping.pid, mapping.tid, mapping.start, mapping.size, mapping.file_offset);
    id.size > 0 ? body.put(uint32_t{id.size}, id.bytes) : body.put(inode);
    body.put(uint32_t{PROT_READ | PROT_EXEC}, uint32_t{MAP_PRIVATE}).c_string(mapping.path);
    write_with_sample_id(PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER | (id.size > 0 ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0),
                         body, {mapping.pid, mapping.tid, sample_id.time, sample_id.cpu});
}

// perf 6.1 takes IDs only from AUXTRACE_INFO and refuses repeats, so a guess that collides gets the ID set free.
void PerfWriter::State::learn_trace_id(int cpu, uint8_t trace_id) {
    const auto unit = std::ranges::find(recording.units, cpu, &TraceUnit::cpu);
    if (unit == recording.units.end()) return;
    cpus_with_real_id.insert(cpu);
    for (TraceUnit& other : recording.units) {
        if (other.trace_id == trace_id && !cpus_with_real_id.contains(other.cpu)) other.trace_id = unit->trace_id;
    }
    unit->trace_id = trace_id;
}

ByteWriter PerfWriter::State::info_record() const {
    const AuxtraceInfo info{recording.events.front().attr.type, recording.mode == RecordingMode::snapshot,
                            recording.units};
    return framed(perf::record::auxtrace_info, 0, auxtrace_info_body(info));
}

std::map<unsigned, ByteWriter> PerfWriter::State::features(const RecordingEnd& end) const {
    namespace feature = perf::feature;
    std::map<unsigned, ByteWriter> sections;
    for (const auto& [path, id, kernel] : build_ids)
        sections[feature::build_id].append(build_id_entry({path, id, kernel}).bytes());

    const bool emulated = recording.mode == RecordingMode::emulated;
    utsname machine{};
    ::uname(&machine);
    if (!emulated) {
        put_sized_string(sections[feature::hostname], machine.nodename);
        put_sized_string(sections[feature::os_release], machine.release);
    }
    put_sized_string(sections[feature::arch], emulated ? "aarch64" : machine.machine);
    put_sized_string(sections[feature::version], "cstrace " CSTRACE_VERSION);
    auto cpus = static_cast<uint32_t>(emulated ? 1 : ::sysconf(_SC_NPROCESSORS_CONF));
    for (const TraceUnit& unit : recording.units) cpus = std::max<uint32_t>(cpus, unit.cpu + 1);
    sections[feature::cpu_count].put(cpus, cpus);

    ByteWriter& words = sections[feature::command_line].put(static_cast<uint32_t>(recording.command_line.size()));
    for (const std::string& word : recording.command_line) put_sized_string(words, word);

    ByteWriter& events =
        sections[feature::event_names].put(static_cast<uint32_t>(recording.events.size()), stored_attr_size);
    for (const PerfEvent& event : recording.events) {
        put_attr(events, event.attr);
        put_sized_string(events.put(static_cast<uint32_t>(event.ids.size())), event.name);
        for (const uint64_t id : event.ids) events.put(id);
    }
    if (!recording.units.empty()) {
        put_sized_string(sections[feature::pmu_names].put(uint32_t{1}, recording.events.front().attr.type), "cs_etm");
        ByteWriter& index = sections[feature::auxtrace_index].put(uint64_t{auxtrace_offsets.size()});
        for (const uint64_t offset : auxtrace_offsets) {
            index.put(perf::Section{offset, sizeof(perf_event_header) + sizeof(perf::Auxtrace)});
        }
    }
    sections[feature::closing_note] = closing_note(end);
    return sections;
}

PerfWriter::PerfWriter(const Destination& destination, const RecordingStart& recording)
    : state_(std::make_unique<State>(destination, recording)) {
    ::clock_gettime(CLOCK_REALTIME_COARSE, &state_->start_time);
}

PerfWriter::~PerfWriter() = default;

void PerfWriter::start() { state_->file.publish(); }

std::string PerfWriter::kcore_directory() const { return state_->file.current_path() + "/kcore_dir"; }

void PerfWriter::write_records(Bytes records) {
    const uint64_t sample_type = state_->recording.events.front().attr.sample_type;
    for (ByteReader in(records, "a record from the kernel"); in.remaining() > 0;) {
        const auto header = in.read<perf_event_header>();
        const Bytes body = in.take(header.size - sizeof header);
        if (state_->recording.part) state_->live.add({body.data() - sizeof header, header.size});
        const size_t from_cpu = trailer_size_from(sample_type, PERF_SAMPLE_CPU);
        if (header.type == perf::record::hardware_id && (sample_type & PERF_SAMPLE_CPU) != 0 &&
            body.size() > from_cpu) {
            state_->learn_trace_id(load<int32_t>(body.last(from_cpu).data()),
                                   load<perf::HardwareId>(body.data()).trace_id());
        }
        constexpr size_t mmap2_path_offset = 64;
        if (header.type == PERF_RECORD_MMAP2 && body.size() > mmap2_path_offset) {
            const std::string_view path = as_text(body.subspan(mmap2_path_offset));
            state_->learn_mapping(load<int32_t>(body.data()), path.substr(0, path.find('\0')));
        }
    }
    state_->file.append(records);
}

void PerfWriter::write_trace(const AuxPosition& position, Bytes first, Bytes second) {
    const uint64_t size = first.size() + second.size();
    if (size == 0) return;
    const uint64_t padding = -size % 8;
    state_->auxtrace_offsets.push_back(state_->file.size());
    // perf 6.12 finds a buffer's data by its index, but its trace IDs by its CPU.
    const perf::Auxtrace body{.size = size + padding,
                              .offset = position.offset,
                              .reference = state_->auxtrace_offsets.size(),
                              .index = position.cpu >= 0 ? static_cast<uint32_t>(position.cpu) : position.buffer,
                              .tid = position.tid,
                              .cpu = position.cpu};
    state_->write_record(perf::record::auxtrace, 0, ByteWriter().put(body));
    state_->file.append(first);
    state_->file.append(second);
    state_->file.append(ByteWriter().zeros(padding).bytes());
    state_->trace_bytes += size;
}

void PerfWriter::write(const Mapping& mapping, const SampleId& sample_id) {
    if (!mapping.build_id.empty()) state_->build_ids.emplace(mapping.path, mapping.build_id, mapping.kernel);
    if (mapping.kernel) {
        ByteWriter body;
        body.put(kernel_pid, mapping.tid, mapping.start, mapping.size, mapping.file_offset).c_string(mapping.path);
        state_->write_with_sample_id(PERF_RECORD_MMAP, PERF_RECORD_MISC_KERNEL, body,
                                     {kernel_pid, mapping.tid, sample_id.time, sample_id.cpu});
        return;
    }
    if (!mapping.id().known()) state_->unidentified_files.insert(mapping.path);
    perf::Mmap2Inode inode{mapping.inode.device, mapping.inode.number, mapping.inode.generation};
    if (const std::optional<uint64_t> hash = parse_number("0x" + mapping.code_hash)) {
        inode = {0, *hash, perf::Mmap2Inode::holds_code_hash};
    }
    state_->write_mmap2(mapping, inode, sample_id);
}

void PerfWriter::write(const ThreadSeen& thread, const SampleId& sample_id) {
    constexpr size_t longest_name = 15;
    state_->write_with_sample_id(PERF_RECORD_COMM, thread.exec ? PERF_RECORD_MISC_COMM_EXEC : 0,
                                 ByteWriter().put(thread.pid, thread.tid).c_string(thread.comm.substr(0, longest_name)),
                                 {thread.pid, thread.tid, sample_id.time, sample_id.cpu});
}

void PerfWriter::write(const Fork& fork, const SampleId& sample_id) {
    state_->write_with_sample_id(PERF_RECORD_FORK, 0,
                                 ByteWriter().put(fork.pid, fork.parent_pid, fork.tid, fork.parent_tid, sample_id.time),
                                 {fork.parent_pid, fork.parent_tid, sample_id.time, sample_id.cpu});
}

void PerfWriter::write_exit(const Fork& thread, const SampleId& sample_id) {
    state_->write_with_sample_id(
        PERF_RECORD_EXIT, 0,
        ByteWriter().put(thread.pid, thread.parent_pid, thread.tid, thread.parent_tid, sample_id.time),
        {thread.pid, thread.tid, sample_id.time, sample_id.cpu});
}

void PerfWriter::write_itrace_start(const SampleId& sample_id) {
    state_->write_with_sample_id(PERF_RECORD_ITRACE_START, 0, ByteWriter().put(sample_id.pid, sample_id.tid),
                                 sample_id);
}

void PerfWriter::write_hardware_id(uint8_t trace_id, uint32_t sink_hash, const SampleId& sample_id) {
    state_->learn_trace_id(sample_id.cpu, trace_id);
    state_->write_with_sample_id(perf::record::hardware_id, 0,
                                 ByteWriter().put(perf::HardwareId::of(trace_id, sink_hash)), sample_id);
}

void PerfWriter::write_aux(uint64_t offset, uint64_t size, uint64_t flags, const SampleId& sample_id) {
    state_->write_with_sample_id(PERF_RECORD_AUX, 0, ByteWriter().put(offset, size, flags), sample_id);
}

void PerfWriter::write_lost(uint64_t records) {
    const std::vector<uint64_t>& ids = state_->recording.events.front().ids;
    state_->write_with_sample_id(PERF_RECORD_LOST, 0, ByteWriter().put(ids.empty() ? 0 : ids.front(), records), {});
}

void PerfWriter::write_clock(const Clock& clock) {
    state_->clock = clock;
    const uint8_t has_zero = 1;
    const uint8_t is_short = clock.mask != Clock().mask ? 1 : 0;
    ByteWriter body;
    body.put(clock.shift, clock.multiplier, clock.zero, clock.cycles, clock.mask, has_zero, is_short).align();
    const ByteWriter record = framed(perf::record::time_conv, 0, body);
    const ByteWriter info = state_->recording.units.empty() ? ByteWriter() : state_->info_record();
    const bool follows_info = state_->file.size() == state_->info_offset + info.size();
    state_->file.append(record.bytes());
    if (!follows_info) return;
    // perf 6.12 takes the clock as it stands at AUXTRACE_INFO, and decodes nothing without one, so the two swap places.
    state_->file.overwrite(state_->info_offset, ByteWriter(record).append(info.bytes()).bytes());
    state_->info_offset += record.size();
}

void PerfWriter::write_binary(const CodeId& id, Bytes file) { state_->attach(AttachmentKind::binary, id.name(), file); }

uint64_t PerfWriter::write_generated_mapping(int32_t pid, int32_t tid, uint64_t start, uint64_t size,
                                             const SampleId& sample_id) {
    const uint64_t version = ++state_->generated_versions;
    state_->write_mmap2(
        {.pid = pid, .tid = tid, .start = start, .size = size, .path = std::string(anonymous_mapping_name)},
        {0, version, perf::Mmap2Inode::holds_version}, sample_id);
    return version;
}

void PerfWriter::write_generated_bytes(uint64_t version, Bytes bytes) {
    state_->attach(AttachmentKind::generated, std::to_string(version), bytes);
}

void PerfWriter::write_saved_memory(int32_t pid, const SavedMemory& memory) {
    state_->attach(AttachmentKind::memory, fmt::format("{} {:#x}", pid, memory.start), memory.bytes);
}

void PerfWriter::write_jitdump(int32_t pid, Bytes file) {
    state_->attach(AttachmentKind::jitdump, std::to_string(pid), file);
}

void PerfWriter::write_perf_map(int32_t pid, Bytes file) {
    state_->attach(AttachmentKind::perf_map, std::to_string(pid), file);
}

void PerfWriter::finish_round() {
    if (state_->file.size() == state_->round_start) return;
    state_->write_record(perf::record::finished_round, 0, {});
    state_->file.flush();
    state_->round_start = state_->file.size();
}

// The header is written twice, so that at no moment can a reader take the feature sections for records.
void PerfWriter::finish(const RecordingEnd& end) {
    State& state = *state_;
    start();
    finish_round();
    for (const BuildId& file : end.build_ids) {
        if (!file.id.empty()) state.build_ids.emplace(file.path, file.id, file.kernel);
    }
    if (state.recording.form == FileForm::stream) return state.finish_stream(end);
    if (!state.recording.units.empty()) state.file.overwrite(state.info_offset, state.info_record().bytes());
    state.header.data.size = state.file.size() - state.header.data.offset;
    state.overwrite_header();

    const std::map<unsigned, ByteWriter> sections = state.features(end);
    uint64_t offset = state.file.size() + sections.size() * sizeof(perf::Section);
    for (const auto& [bit, section] : sections) {
        state.header.features[bit / 64] |= uint64_t{1} << bit % 64;
        state.file.append(ByteWriter().put(perf::Section{offset, section.size()}).bytes());
        offset += section.size();
    }
    for (const auto& [bit, section] : sections) state.file.append(section.bytes());
    state.overwrite_header();
    state.file.reclaim_name();
}

void PerfWriter::begin_next_part(const Destination& destination, uint64_t oldest_trace) {
    State& old = *state_;
    old.live.settle(oldest_trace);
    RecordingStart start = old.recording;
    start.part = start.part.value_or(0) + 1;
    start.workload_pids = old.live.workload();
    auto next = std::make_unique<State>(destination, start);
    if (start.form == FileForm::directory)
        link_kernel_code(kcore_directory(), next->file.current_path() + "/kcore_dir");
    next->cpus_with_real_id = std::move(old.cpus_with_real_id);
    next->build_ids = std::move(old.build_ids);
    next->unidentified_files = std::move(old.unidentified_files);
    next->start_time = old.start_time;
    next->generated_versions = old.generated_versions;
    next->trace_bytes = old.trace_bytes;

    const std::unique_ptr<State> previous = std::exchange(state_, std::move(next));
    if (previous->clock) write_clock(*previous->clock);
    previous->live.replay(*this);
}

void PerfWriter::forget_thread(const SampleId& thread) {
    if (state_->recording.part) state_->live.add_exit(thread);
}

const std::map<int32_t, std::string>& PerfWriter::jit_processes() const { return state_->jit_processes; }
const timespec& PerfWriter::start_time() const { return state_->start_time; }
const std::set<std::string>& PerfWriter::unidentified_files() const { return state_->unidentified_files; }
uint64_t PerfWriter::trace_bytes() const { return state_->trace_bytes; }

uint64_t PerfWriter::file_bytes() const { return state_->file.size(); }

}  // namespace cstrace::tracefile
