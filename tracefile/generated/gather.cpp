#include "tracefile/generated/gather.h"

#include <sys/utsname.h>

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <set>

#include "base/error.h"
#include "base/mapping_names.h"
#include "base/text.h"
#include "tracefile/generated/jitdump.h"
#include "tracefile/generated/perf_map.h"

namespace cstrace::tracefile {
namespace {

// Whether each function overlaps one that has other code there.
std::vector<bool> find_contested(std::span<const JitFunction> functions) {
    std::vector<size_t> order(functions.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](size_t index) { return functions[index].start; });
    std::vector<bool> contested(functions.size());
    // A cluster is a chain of overlapping functions. Only one whose members are all the same code is beyond doubt.
    for (auto first = order.begin(); first != order.end();) {
        const JitFunction& leader = functions[*first];
        bool all_same = true;
        auto last = first;
        for (uint64_t end = leader.start + 1; last != order.end() && functions[*last].start < end; ++last) {
            const JitFunction& member = functions[*last];
            end = std::max(end, member.start + member.size);
            all_same = all_same && member.start == leader.start && std::ranges::equal(member.bytes, leader.bytes);
        }
        for (; first != last; ++first) contested[*first] = !all_same;
    }
    return contested;
}

// The two clocks run at slightly different rates, so a time is placed on the line through the first and last pair.
uint64_t to_record_time(uint64_t monotonic_time, std::span<const ClockPair> pairs) {
    const auto since = [](uint64_t then, uint64_t now) {
        return static_cast<double>(static_cast<int64_t>(now - then));
    };
    const ClockPair& first = pairs.front();
    const double span = since(first.monotonic_time, pairs.back().monotonic_time);
    const double rate = span > 0 ? since(first.record_time, pairs.back().record_time) / span : 1;
    const double time = static_cast<double>(first.record_time) + rate * since(first.monotonic_time, monotonic_time);
    return static_cast<uint64_t>(std::clamp(time, 0.0, 0x1p63));
}

bool was_recorded_here(const Origin& origin) {
    utsname machine{};
    ::uname(&machine);
    return std::ranges::count(origin.facts, std::pair<std::string, std::string>("host", machine.nodename)) != 0;
}

class CodeGatherer {
public:
    CodeGatherer(const PerfFile& file, const RecorderNote& note, const CodeSources& sources, OrderedRecords& records,
                 Trace& trace)
        : sources_(sources), records_(records), trace_(trace), clock_pairs_(note.clock_pairs) {
        const auto is_monotonic = [](const perf_event_attr& e) {
            return e.use_clockid && e.clockid == CLOCK_MONOTONIC;
        };
        if (std::ranges::any_of(file.events(), is_monotonic)) clock_pairs_ = {{0, 0}};
    }

    void run() {
        trace_.saved_binaries = records_.attachments.of_kind(AttachmentKind::binary);
        trace_.storage.push_back(records_.poked_bytes);
        if (!records_.kernel_symbols.empty())
            trace_.jit_processes[kernel_pid].functions = std::move(records_.kernel_symbols);
        add_saved_memory();
        for (const std::string& image : sources_.images) add_image(parse_image_option(image));

        std::set<int32_t> with_jitdump;
        std::set<int32_t> with_anonymous_code;
        for (size_t position = 0; position < records_.side_band.size(); ++position) {
            const auto* mapping = std::get_if<Mapping>(&records_.side_band[position]);
            if (mapping == nullptr || mapping->kernel) continue;
            if (is_jitdump_mapping(mapping->path) && with_jitdump.insert(mapping->pid).second)
                add_jitdump(*mapping, position);
            if (is_anonymous_mapping(mapping->path)) with_anonymous_code.insert(mapping->pid);
            if (mapping->inode.generation == perf::Mmap2Inode::holds_version)
                records_.side_band[position] = version_of(*mapping);
        }
        for (const int32_t pid : with_anonymous_code) add_perf_map(pid);
        insert_side_band(records_, std::move(added_));
    }

private:
    // Empty if there is none.
    Bytes attachment(AttachmentKind kind, const std::string& key) {
        const auto& all = records_.attachments.of_kind(kind);
        const auto found = all.find(key);
        return found == all.end() ? Bytes() : join_parts(found->second, trace_.storage);
    }

    Bytes map_file(const std::string& path) {
        const auto file = std::make_shared<const MappedFile>(path);
        trace_.storage.push_back(file);
        return file->bytes();
    }

    // Process IDs are used again, so the file at the traced path counts only on the machine that recorded, and not if
    // the recorder was cstrace, which has stored the file if it was the right one.
    Bytes find_jit_file(const std::string& traced_path) {
        const std::string_view name = file_name(traced_path);
        std::vector<std::string> paths;
        for (const std::string& folder : sources_.folders) {
            paths.push_back(folder + traced_path);
            paths.push_back(fmt::format("{}/{}", folder, name));
        }
        if (!trace_.origin.recorder.starts_with("cstrace")) {
            paths.push_back(std::filesystem::path(trace_.path).replace_filename(name));
            if (was_recorded_here(trace_.origin)) paths.push_back(traced_path);
        }
        for (const std::string& path : paths) {
            if (::access(path.c_str(), R_OK) != 0) continue;
            const Bytes file = map_file(path);
            trace_.jit_files.push_back(path);
            return file;
        }
        return {};
    }

    GeneratedCode version_of(const Mapping& mapping) {
        const Bytes bytes = attachment(AttachmentKind::generated, std::to_string(mapping.inode.number));
        return {GeneratedCode::Source::observed, mapping.pid, mapping.start, mapping.size,
                bytes.first(std::min<uint64_t>(bytes.size(), mapping.size))};
    }

    void add_saved_memory() {
        for (const auto& [key, parts] : records_.attachments.of_kind(AttachmentKind::memory)) {
            const size_t space = key.find(' ');
            const std::optional<uint64_t> pid = parse_number(key.substr(0, space));
            const std::optional<uint64_t> start = parse_number(key.substr(space + 1));
            const Bytes bytes = join_parts(parts, trace_.storage);
            if (!pid || !start || bytes.size() > ~*start) fail("the saved memory in {} is damaged", trace_.path);
            trace_.jit_processes[static_cast<int32_t>(*pid)].saved_memory.push_back({*start, bytes});
        }
    }

    void add_image(const Dump& image) {
        const Bytes bytes = map_file(image.path);
        if (as_text(bytes).starts_with("\177ELF")) {
            fail(
                "--image {} is an ELF file. With a perf.data, --image gives the bare bytes of generated code; put "
                "binaries under --symfs",
                image.path);
        }
        const size_t added_before = added_.size();
        for (size_t position = 0; position < records_.side_band.size(); ++position) {
            const auto* mapping = std::get_if<Mapping>(&records_.side_band[position]);
            if (mapping == nullptr || mapping->kernel || !is_anonymous_mapping(mapping->path)) continue;
            const uint64_t start = std::max(mapping->start, image.address);
            const uint64_t end = std::min(mapping->start + mapping->size, image.address + bytes.size());
            if (start >= end) continue;
            added_.push_back({position + 1, records_.side_band_times[position],
                              GeneratedCode{GeneratedCode::Source::declared, mapping->pid, start, end - start,
                                            bytes.subspan(start - image.address, end - start)}});
        }
        if (added_.size() == added_before) {
            fail("--image {}: {} has no anonymous executable memory at {:#x}. For a bare buffer dump, add --raw",
                 image.path, trace_.path, image.address);
        }
    }

    std::optional<Jitdump> read_jitdump_of(const Mapping& mapping) {
        const std::string name(file_name(mapping.path));
        try {
            Bytes file = attachment(AttachmentKind::jitdump, std::to_string(mapping.pid));
            if (file.empty()) file = find_jit_file(mapping.path);
            if (file.empty()) fail("{} was not found; put a copy under --symfs", mapping.path);
            Jitdump dump = read_jitdump(file, name);
            if (dump.is_cut) trace_.notes.push_back(name + " ends inside a record, so it may lack the last functions");
            return dump;
        } catch (const Error& error) {
            trace_.notes.push_back(fmt::format("process {} has no usable jitdump: {}", mapping.pid, error.what()));
            return std::nullopt;
        }
    }

    // A function that cannot be dated takes its place just after the jitdump's own mapping, which is at `position`.
    void add_jitdump(const Mapping& mapping, size_t position) {
        std::optional<Jitdump> dump = read_jitdump_of(mapping);
        if (!dump) return;
        const auto& functions = trace_.jit_processes[mapping.pid].functions = std::move(dump->functions);
        if (trace_.origin.emulated) return;  // the emulator saved the very bytes that ran, and needs only their names

        const bool dated = dump->has_monotonic_times && !clock_pairs_.empty() && records_.order == RecordOrder::by_time;
        const std::vector<bool> contested = dated ? std::vector<bool>(functions.size()) : find_contested(functions);
        const std::vector<uint64_t>& times = records_.side_band_times;
        for (size_t index = 0; index < functions.size(); ++index) {
            const JitFunction& function = functions[index];
            const auto source = contested[index] ? GeneratedCode::Source::contested : GeneratedCode::Source::declared;
            AddedRecord added{position + 1, times[position],
                              GeneratedCode{source, mapping.pid, function.start, function.size, function.bytes, index}};
            if (dated) {
                added.time = std::max(added.time, to_record_time(function.time, clock_pairs_));
                added.position = std::ranges::upper_bound(times, added.time) - times.begin();
            }
            added_.push_back(std::move(added));
        }
    }

    void add_perf_map(int32_t pid) {
        Bytes file = attachment(AttachmentKind::perf_map, std::to_string(pid));
        if (file.empty()) file = find_jit_file(perf_map_path(pid));
        if (file.empty()) return;
        std::ranges::move(read_perf_map(as_text(file)), std::back_inserter(trace_.jit_processes[pid].functions));
    }

    const CodeSources& sources_;
    OrderedRecords& records_;
    Trace& trace_;
    std::vector<ClockPair> clock_pairs_;  // empty if a jitdump's times cannot be compared with the records'
    std::vector<AddedRecord> added_;
};

}  // namespace

void gather_code(const PerfFile& file, const RecorderNote& note, const CodeSources& sources, OrderedRecords& records,
                 Trace& trace) {
    CodeGatherer(file, note, sources, records, trace).run();
}

}  // namespace cstrace::tracefile
