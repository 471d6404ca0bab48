#include "tracefile/perf/recorder_note.h"

#include "base/error.h"
#include "base/text.h"
#include "tracefile/perf/stored_conditions.h"

namespace cstrace::tracefile {
namespace {

constexpr std::string_view note_magic = "CSTRNOTE";
constexpr uint32_t note_version = 1;

// An entry is a name and any number of values, each as a 64-bit size and bytes padded to a multiple of 8.
class NoteWriter {
public:
    void add(std::string_view name, const std::vector<std::string_view>& values = {}) {
        ++count_;
        entries_.put(uint64_t{values.size()});
        add_field(name);
        for (const std::string_view value : values) add_field(value);
    }
    ByteWriter finish() const {
        ByteWriter note;
        note.append(as_bytes(note_magic)).put(note_version, count_).append(entries_.bytes());
        return note;
    }

private:
    void add_field(std::string_view field) { entries_.put(uint64_t{field.size()}).append(as_bytes(field)).align(); }

    ByteWriter entries_;
    uint32_t count_ = 0;
};

std::string_view read_note_field(ByteReader& in) {
    const Bytes field = in.take(in.read<uint64_t>());
    in.skip(-field.size() % 8);
    return as_text(field);
}

void apply_note_entry(std::string_view name, const std::vector<std::string_view>& values, Trace& trace,
                      RecorderNote& note) {
    const auto text = [&](size_t i) { return std::string(i < values.size() ? values[i] : ""); };
    const auto wide_number = [&](size_t i) { return parse_number(text(i)).value_or(0); };
    const auto number = [&](size_t i) { return static_cast<int>(wide_number(i)); };
    Origin& origin = trace.origin;
    if (name == "recorder") origin.recorder = text(0);
    if (name == "command-line") origin.command_line.assign(values.begin(), values.end());
    if (name == "emulated") origin.emulated = true;
    if (name == "filtered") origin.filtered = true;
    if (name == "lossless") note.lossless = true;
    if (name == "strobing") note.strobing = Gap{GapCause::not_recorded, std::string(strobing_detail), text(0)};
    if (name == "part") origin.part = wide_number(0);
    if (name == "cpu-wide") note.binding = EventBinding::cpus;
    if (name == "kernel-el") origin.kernel_el = number(0);
    if (name == "workload") origin.workload_pids.push_back(number(0));
    if (name == "fact" && text(0) == "note") trace.notes.push_back(text(1));
    if (name == "fact" && text(0) != "note") origin.facts.emplace_back(text(0), text(1));
    if (name == "sink") note.sinks[number(0)] = text(1);
    if (name == "code" && values.size() >= 2) trace.embedded_code[text(0)] = as_bytes(values[1]);
    if (name == "code-hash") note.code_hashes[text(0)] = text(1);
    if (name == "changed-file") note.changed_files[text(0)] = {0, wide_number(1), wide_number(2)};
    if (name == "clock-pair") note.clock_pairs.push_back({wide_number(0), wide_number(1)});
    if (name == "why-empty") trace.why_empty = text(0);
    if (name == "conditions" && !values.empty()) {
        trace.conditions = read_conditions(as_bytes(values[0]), "the conditions in " + trace.path);
    }
    if (name == "loss") {
        trace.losses.push_back({parse_gap_cause(text(0)).value_or(GapCause::not_recorded), text(1), text(2)});
    }
}

}  // namespace

ByteWriter opening_note(const RecordingStart& recording) {
    NoteWriter note;
    note.add("recorder", {"cstrace " CSTRACE_VERSION});
    note.add("command-line", {recording.command_line.begin(), recording.command_line.end()});
    if (recording.mode == RecordingMode::emulated) note.add("emulated");
    if (recording.filtered) note.add("filtered");
    if (recording.mode == RecordingMode::lossless || recording.mode == RecordingMode::emulated) note.add("lossless");
    if (recording.binding == EventBinding::cpus) note.add("cpu-wide");
    if (!recording.strobing.empty()) note.add("strobing", {recording.strobing});
    if (recording.part) note.add("part", {std::to_string(*recording.part)});
    if (recording.kernel_el) note.add("kernel-el", {std::to_string(*recording.kernel_el)});
    for (const int32_t pid : recording.workload_pids) note.add("workload", {std::to_string(pid)});
    for (const auto& [name, value] : recording.facts) note.add("fact", {name, value});
    for (const TraceUnit& unit : recording.units) {
        if (!unit.sink.empty()) note.add("sink", {std::to_string(unit.cpu), unit.sink});
    }
    for (const auto& [name, image] : recording.embedded_code) note.add("code", {name, as_text(image)});
    return note.finish();
}

ByteWriter closing_note(const RecordingEnd& end) {
    NoteWriter note;
    for (const Gap& loss : end.losses) note.add("loss", {name_of(loss.cause), loss.detail, loss.explanation});
    for (const auto& [path, hash] : end.code_hashes) note.add("code-hash", {path, hash});
    for (const auto& [path, inode] : end.changed_files) {
        note.add("changed-file", {path, std::to_string(inode.number), std::to_string(inode.generation)});
    }
    for (const ClockPair& pair : end.clock_pairs) {
        note.add("clock-pair", {std::to_string(pair.record_time), std::to_string(pair.monotonic_time)});
    }
    for (const std::string& text : end.notes) note.add("fact", {"note", text});
    if (!end.why_empty.empty()) note.add("why-empty", {end.why_empty});
    for (const auto& [name, image] : end.embedded_code) note.add("code", {name, as_text(image)});
    if (end.conditions) note.add("conditions", {as_text(store_conditions(*end.conditions).bytes())});
    return note.finish();
}

bool is_recorder_note(Bytes bytes) { return as_text(bytes).starts_with(note_magic); }

void read_recorder_note(Bytes bytes, Trace& trace, RecorderNote& note) {
    const std::string what = "the recorder's note in " + trace.path;
    if (!is_recorder_note(bytes)) fail("{} is damaged", what);
    ByteReader in(bytes.subspan(note_magic.size()), what);
    if (const auto version = in.read<uint32_t>(); version > note_version) {
        fail("{} has version {}, and this cstrace reads up to version {}: use a newer cstrace", what, version,
             note_version);
    }
    for (auto entries = in.read<uint32_t>(); entries > 0; --entries) {
        auto count = in.read<uint64_t>();
        const std::string_view name = read_note_field(in);
        std::vector<std::string_view> values;
        for (; count > 0; --count) values.push_back(read_note_field(in));
        apply_note_entry(name, values, trace, note);
    }
}

}  // namespace cstrace::tracefile
