#include "capture/pmu/sampling.h"

#include <algorithm>
#include <bit>

#include "base/text.h"
#include "capture/output/trace_output.h"
#include "capture/perf/kernel_text.h"
#include "capture/perf/side_band.h"
#include "capture/pmu/checks.h"
#include "capture/pmu/session.h"
#include "tracefile/samples.h"

namespace cstrace::capture {
namespace {

std::vector<EventSpec> sampling_specs(const PmuSession& session, bool call_chains) {
    perf_event_attr trial = side_band_event({}, false).attr;
    trial.size = sizeof trial;
    trial.read_format = PERF_FORMAT_LOST;
    const uint64_t count_lost = refusal_of(trial, -1) ? 0 : PERF_FORMAT_LOST;  // since Linux 6.0

    std::vector<EventSpec> specs = session.specs();
    for (size_t i = 0; i < specs.size(); ++i) {
        perf_event_attr& attr = specs[i].attr;
        const std::optional<uint64_t> period = session.events()[i].period;
        attr.freq = !period;
        attr.sample_period = period.value_or(std::min(default_samples_a_second, most_samples_a_second()));
        // Asked for the period, the kernel samples a software event every time and ignores the one that we chose.
        attr.sample_type =
            common_sample_type | (period ? 0 : PERF_SAMPLE_PERIOD) | (call_chains ? PERF_SAMPLE_CALLCHAIN : 0);
        attr.exclude_callchain_kernel = call_chains && attr.exclude_kernel;
        attr.sample_id_all = 1;
        attr.read_format |= count_lost;
    }
    specs.push_back(side_band_event(session.cpus(), false));
    specs.back().attr.read_format = specs.front().attr.read_format;  // perf wants them all alike
    return specs;
}

// Moves the rings' records to the file, and keeps count.
class SampleDrain {
public:
    SampleDrain(EventSet& events, size_t sampled, tracefile::PerfWriter& writer)
        : samples(sampled), events_(events), writer_(writer) {
        for (size_t event = 0; event < sampled; ++event) {
            for (const uint64_t id : events.ids(event)) event_by_id_[id] = event;
        }
    }

    void drain() {
        for (auto& [number, cpu] : events_.collect()) {
            for_each_record(cpu.records, [this](const perf_event_header& header, Bytes body) {
                if (header.type == PERF_RECORD_SAMPLE) ++samples[event_by_id_.at(load<uint64_t>(body.data()))];
                if (header.type == PERF_RECORD_LOST) lost += load<uint64_t>(&body[8]);
            });
            build_ids.add_from(cpu.records);
            writer_.write_records(cpu.records);
            cpu.records.clear();
        }
        writer_.finish_round();
    }

    std::vector<uint64_t> samples;
    uint64_t lost = 0;
    BuildIds build_ids;

private:
    EventSet& events_;
    tracefile::PerfWriter& writer_;
    std::map<uint64_t, size_t> event_by_id_;
};

void add_sampling_notes(const PmuSession& session, RecordResult& result) {
    const bool uses_pmu = std::ranges::any_of(session.events(), &PmuEvent::is_hardware);
    const std::optional<Check> problem = uses_pmu ? pmu_problem(examine_pmu(session.host())) : std::nullopt;
    if (problem) {
        result.notes.push_back("samples may be missing: " + problem->message());
    } else if (const std::optional<std::string> why = session.multiplexing()) {
        result.notes.push_back(*why);
    }
    for (size_t i = 0; i < session.events().size() && result.lost_samples == 0; ++i) {
        const PmuEvent& event = session.events()[i];
        if (problem && event.is_hardware()) continue;
        if (const auto why = explain_few_samples(event, session.read(i).count, result.samples[i].second)) {
            result.notes.push_back(*why);
        }
    }
}

}  // namespace

RecordResult record_samples(const RecordRequest& request, const Sampling& sampling) {
    constexpr uint64_t usual_ring_size = 512 << 10;  // what the kernel lets any user lock for each CPU
    PmuSession session({request.target, sampling.scope, sampling.events, request.announce}, PmuSession::Use::sample);
    const std::optional<KernelText> kernel = sampling.scope.kernel ? std::optional(KernelText()) : std::nullopt;
    const uint64_t ring_size = std::max<uint64_t>(sampling.buffer_size.value_or(usual_ring_size), ::getpagesize());
    EventSet& events = session.open(sampling_specs(session, sampling.call_chains), std::bit_ceil(ring_size));

    tracefile::RecordingStart start{.events = describe_events(events)};
    start.embedded_code = own_vdso();
    if (kernel) start.embedded_code[std::string(tracefile::embedded_kallsyms)] = as_bytes(kernel->kallsyms());
    TraceOutput output(request, start, nullptr);
    tracefile::PerfWriter& writer = output.writer();
    if (kernel) {
        for (const tracefile::Mapping& mapping : kernel->mappings()) writer.write(mapping);
    }
    if (session.target().kind == EventTarget::Kind::everything) describe_all_processes(writer);
    if (session.target().kind == EventTarget::Kind::process) describe_process(session.target().pid, writer);

    SampleDrain drain(events, session.events().size(), writer);
    RecordResult result;
    result.status = session.run([&] { writer.start(); }, [&] { drain.drain(); });
    // The kernel reports a loss with the next record that fits, so the last one shows only in the counters.
    for (size_t event = 0; event < session.events().size(); ++event) {
        result.samples.emplace_back(session.events()[event].name, drain.samples[event]);
        result.lost_samples += session.read(event).lost;
    }
    if (result.lost_samples > drain.lost) writer.write_lost(result.lost_samples - drain.lost);
    result.lost_samples = std::max(result.lost_samples, drain.lost);
    finish_with_code_hashes(writer, {drain.build_ids.list()});
    add_sampling_notes(session, result);
    return result;
}

std::string sampling_summary(const RecordRequest& request, const RecordResult& result) {
    std::vector<std::string> parts;
    parts.reserve(result.samples.size());
    for (const auto& [name, count] : result.samples) parts.push_back(counted(count, "sample") + " of " + name);
    const std::string amount =
        fmt::format("{} written to {}", join(parts, ", "), request.output == "-" ? "standard output" : request.output);
    if (result.lost_samples == 0) return amount + "; none was lost";
    return fmt::format("{}; {} lost. Use a larger --buffer or a longer period.", amount,
                       with_commas(result.lost_samples));
}

}  // namespace cstrace::capture
