#include "capture/coresight/dump.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "capture/coresight/fragments.h"
#include "capture/coresight/setup.h"
#include "capture/perf/side_band.h"
#include "capture/process/privilege.h"
#include "etm/sink_bytes.h"
#include "topology/sysfs.h"
#include "tracefile/recording_file.h"

namespace cstrace::capture {
namespace {

struct SinkContents {
    size_t sink = 0;
    std::vector<uint8_t> frames;
    std::vector<tracefile::TraceUnit> units;  // those whose trace is among the frames
};

std::vector<size_t> sinks_to_dump(const topology::Topology& topology, const std::string& typed) {
    std::vector<size_t> sinks;
    for (size_t i = 0; i < topology.devices.size(); ++i) {
        if (topology.devices[i].usable_sink) sinks.push_back(i);
    }
    if (!typed.empty()) sinks = topology::sinks_named(topology, typed);
    if (std::erase_if(sinks, [&](size_t i) { return topology.devices[i].kind == topology::Kind::trbe; }) > 0 &&
        sinks.empty()) {
        fail("a TRBE cannot be driven through sysfs, so it has nothing to dump; use `cstrace record`");
    }
    const auto is_enabled = [&](size_t i) { return topology.devices[i].in_sysfs_session; };
    if (std::ranges::any_of(sinks, is_enabled)) std::erase_if(sinks, std::not_fn(is_enabled));
    return sinks;
}

// Empty if the sink holds nothing, which the driver reports as EINVAL. It does so too of an ETF that serves as a link.
std::vector<uint8_t> read_sink(const topology::Device& sink) {
    const std::string path = "/dev/" + sink.name;
    const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file && errno == EINVAL) return {};
    if (!file && errno == EACCES) fail("cannot read {}; {}", path, how_to_gain("DAC_OVERRIDE"));
    if (!file && errno == EBUSY)
        fail("{} is busy; end its session with `echo 0 > enable_source`, or wait for its other reader", path);
    if (!file) fail_errno("cannot read {}", path);
    constexpr size_t chunk = 64 << 10;
    std::vector<uint8_t> bytes;
    for (ssize_t got = 1; got > 0;) {
        const size_t size = bytes.size();
        bytes.resize(size + chunk);
        got = TEMP_FAILURE_RETRY(::read(file.get(), &bytes[size], chunk));
        if (got < 0) fail_errno("cannot read {}", path);
        bytes.resize(size + got);
    }
    bytes.resize(bytes.size() - bytes.size() % etm::frame_size);
    return bytes;
}

// Finds the trace units that wrote to a sink. To read a unit's trace ID is to give it one, if it has none, so the
// likeliest are asked first and the rest only while an ID is unexplained.
std::vector<tracefile::TraceUnit> find_units(const Host& host, const SinkContents& contents, topology::CpuSet& taken) {
    std::set<uint8_t> unexplained = read_frames(contents.frames).trace_ids;
    std::erase_if(unexplained, [](uint8_t id) { return id == 0 || id > topology::trace_id_count; });
    const auto unit_of = [&](int cpu) -> const topology::Device& {
        return host.topology.devices[host.topology.cpus.at(cpu).source.value_or(0)];
    };
    const topology::CpuSet reaching = host.topology.reaching(contents.sink);
    std::vector<int> cpus(reaching.begin(), reaching.end());
    std::erase_if(cpus, [&](int cpu) { return taken.contains(cpu); });
    std::stable_partition(cpus.begin(), cpus.end(), [&](int cpu) {
        return unit_of(cpu).in_sysfs_session || unexplained.contains(topology::fixed_trace_id(cpu));
    });

    std::vector<tracefile::TraceUnit> units;
    for (const int cpu : cpus) {
        if (unexplained.empty()) break;
        const topology::Path folder = topology::Path(host.sysfs) / "bus/coresight/devices" / unit_of(cpu).name;
        const bool is_etmv4 = !host.topology.cpus.at(cpu).registers.ccer;
        const auto id =
            static_cast<uint8_t>(topology::number_in(folder / (is_etmv4 ? "mgmt/trctraceid" : "traceid")).value_or(0));
        if (unexplained.erase(id) == 0) continue;
        const uint64_t config = topology::number_in(folder / (is_etmv4 ? "mgmt/trcconfig" : "mgmt/etmcr")).value_or(0);
        units.push_back(describe_unit(host, cpu, {contents.sink, id}, config));
        taken.insert(cpu);
    }
    return units;
}

// Before any sink is read, since that cannot be done twice.
void check_can_write(const std::string& folder) {
    std::error_code ignored;
    if (folder.empty()) fail("name the folder to write with -o");
    const bool is_empty_folder =
        std::filesystem::is_directory(folder, ignored) && std::filesystem::is_empty(folder, ignored);
    if (is_empty_folder && ::rmdir(folder.c_str()) != 0) fail_errno("cannot replace {}", folder);
    const tracefile::RecordingFile trial(folder, true);
}

tracefile::RecordingStart describe_dump(const DumpRequest& request, const Host& host,
                                        const std::vector<SinkContents>& sinks) {
    EventSpec event = bare_trace_event(host, {});
    event.attr.exclude_kernel = 0;
    tracefile::RecordingStart start{.events = {{"cs_etm//", event.attr, {1}}}};
    for (const SinkContents& contents : sinks)
        start.units.insert(start.units.end(), contents.units.begin(), contents.units.end());
    start.binding = tracefile::EventBinding::cpus;
    start.kernel_el = host.topology.pmu.value_or(topology::Pmu()).kernel_el();
    start.embedded_code = own_vdso();
    start.command_line = request.command_line;
    start.facts = {{"session", "sysfs"}};
    start.form = tracefile::FileForm::directory;
    return start;
}

void write_sink(const Host& host, const SinkContents& contents, tracefile::PerfWriter& writer) {
    const topology::Device& sink = host.topology.devices[contents.sink];
    for (const tracefile::TraceUnit& unit : contents.units) {
        writer.write_hardware_id(unit.trace_id, sink.sink_id.value_or(0), {.time = 1, .cpu = unit.cpu});
    }
    const int cpu = contents.units.front().cpu;
    // Other sinks mark a wrap with a barrier at the start.
    const bool full_smb = sink.kind == topology::Kind::smb && contents.frames.size() == sink.size;
    writer.write_aux(0, contents.frames.size(), full_smb ? PERF_AUX_FLAG_TRUNCATED : 0, {.time = 1, .cpu = cpu});
    writer.write_trace({.cpu = cpu}, contents.frames);
}

// Without the code, the packets are still worth having.
void save_kernel(tracefile::PerfWriter& writer, std::vector<std::string>& notes) {
    try {
        KernelText kernel;
        kernel.save(writer.kcore_directory());
        for (const tracefile::Mapping& mapping : kernel.mappings()) writer.write(mapping);
    } catch (const Error& error) {
        notes.push_back(fmt::format("the kernel's code was not saved: {}", error.what()));
    }
}

}  // namespace

DumpResult dump_sinks(const DumpRequest& request) {
    const Host host = read_host("/sys");
    if (const std::optional<Check> absent = check_for_trace_units(host)) throw Error(absent->message());
    const std::vector<size_t> chosen = sinks_to_dump(host.topology, request.sink);
    check_can_write(request.output);

    std::vector<SinkContents> sinks;
    sinks.reserve(chosen.size());
    for (const size_t sink : chosen) sinks.push_back({sink, read_sink(host.topology.devices[sink])});
    DumpResult result;
    std::vector<std::string> parts;
    topology::CpuSet cpus;
    for (SinkContents& contents : sinks) {
        const std::string& name = host.topology.devices[contents.sink].name;
        contents.units = find_units(host, contents, cpus);
        if (!contents.units.empty())
            parts.push_back(fmt::format("{} from {}", size_text(contents.frames.size()), name));
        if (contents.units.empty() && !contents.frames.empty()) {
            result.notes.push_back(name + " held no trace from a CPU that is online");
        }
    }
    std::erase_if(sinks, [](const SinkContents& contents) { return contents.units.empty(); });
    if (sinks.empty()) {
        fail(
            "{}\nIn {}/bus/coresight/devices, write 1 to a sink's enable_sink and then to a trace unit's "
            "enable_source. "
            "A sink can be read only once after that has ended.",
            result.notes.empty() ? "no sink holds trace of a sysfs session" : join(result.notes, "; "), host.sysfs);
    }

    const tracefile::RecordingStart start = describe_dump(request, host, sinks);
    tracefile::PerfWriter writer(request.output, start);
    save_kernel(writer, result.notes);
    const auto has_thread_ids = [&](const tracefile::TraceUnit& unit) {
        return (unit.registers.config &
                (start.kernel_el == 2 ? etm::config::vmid_is_context_id : etm::config::context_id)) != 0;
    };
    if (std::ranges::any_of(start.units, has_thread_ids)) describe_all_processes(writer);
    for (const SinkContents& contents : sinks) write_sink(host, contents, writer);
    finish_with_code_hashes(writer, {});

    if (check_sinks_free(host, {}).verdict != Verdict::ok) {
        result.notes.emplace_back(
            "the session is still running, so the latest trace may be of cstrace itself; to avoid that, write 0 to "
            "enable_source first");
    }
    result.summary = fmt::format("{} written to {}, with trace of {}", join(parts, " and "), request.output,
                                 topology::cpus_text(cpus));
    return result;
}

}  // namespace cstrace::capture
