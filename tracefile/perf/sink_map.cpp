#include "tracefile/perf/sink_map.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>

namespace cstrace::tracefile {
namespace {

constexpr std::string_view unnamed_sink = "default sink";

// A file holds only a sink's hash, so try the names that the recorder gave, and those that drivers give.
class SinkNames {
public:
    SinkNames(const RecorderNote& note, const Origin& origin) {
        for (const auto& [cpu, name] : note.sinks) add(name);
        for (const std::string& word : origin.command_line) {
            const size_t at = word.find('@');
            if (at != std::string::npos) add(word.substr(at + 1, word.find_first_of("/,", at) - at - 1));
        }
        for (const char* name : {"coresight-tmc-etr", "coresight-tmc-etr1", "coresight-tmc-etf"}) add(name);
    }

    std::optional<std::string> find(uint32_t hash) {
        constexpr int sinks_of_a_kind = 512;
        if (hash == 0) return std::nullopt;
        for (; !names_.contains(hash) && numbers_tried_ < sinks_of_a_kind; ++numbers_tried_) {
            for (const char* kind : {"tmc_etr", "tmc_etf", "tmc_etb", "etb", "ultra_smb", "sink_smb", "trbe"}) {
                add(kind + std::to_string(numbers_tried_));
            }
        }
        const auto found = names_.find(hash);
        return found == names_.end() ? std::nullopt : std::optional(found->second);
    }

private:
    void add(const std::string& name) { names_.emplace(sink_hash(name), name); }

    std::map<uint32_t, std::string> names_;
    int numbers_tried_ = 0;
};

std::set<int32_t> cpus_with_raw_trace(const OrderedRecords& records) {
    std::set<int32_t> cpus;
    for (const TraceRecord& record : records.trace_records) {
        if (record.kind == TraceRecord::Kind::aux && records.aux_records[record.index].has(perf::aux_flag_raw)) {
            cpus.insert(record.cpu);
        }
    }
    return cpus;
}

// Returns false if the route has a source with that trace ID already.
bool add_to_route(Trace& trace, size_t route, size_t source) {
    std::vector<size_t>& sources = trace.routes[route].sources;
    const auto id_of = [&trace](size_t index) { return trace.sources[index].trace_id; };
    if (std::ranges::count(sources, id_of(source), id_of) > 0) return false;
    sources.push_back(source);
    return true;
}

}  // namespace

uint32_t sink_hash(std::string_view name) {
    constexpr uint64_t golden_ratio = 0x61c8864680b583eb;
    uint64_t x = 0;
    uint64_t y = 0;
    for (; name.size() >= 8; name.remove_prefix(8)) {
        x ^= load<uint64_t>(as_bytes(name).data());
        y ^= x;
        x = std::rotl(x, 12) + y;
        y = std::rotl(y, 45) * 9;
    }
    for (size_t i = 0; i < name.size(); ++i) x ^= uint64_t{as_bytes(name)[i]} << 8 * i;
    return (y ^ x * golden_ratio) * golden_ratio >> 32;
}

SinkMap::SinkMap(const OrderedRecords& records, const AuxtraceInfo& info, uint32_t requested, const RecorderNote& note,
                 Trace& trace) {
    SinkNames names(note, trace.origin);
    const std::set<int32_t> raw_cpus = cpus_with_raw_trace(records);
    std::set<int32_t> started;
    for (const TraceRecord& record : records.trace_records) {
        if (record.kind == TraceRecord::Kind::start) started.insert(record.cpu);
    }
    const auto name_for = [&](int cpu, uint32_t hash) -> std::string {
        if (const std::optional<std::string> named = names.find(hash)) return *named;
        if (const auto noted = note.sinks.find(cpu); noted != note.sinks.end()) return noted->second;
        if (raw_cpus.contains(cpu)) return fmt::format("trbe{}", cpu);
        if (hash == 0) hash = requested;
        if (hash == 0) return std::string(unnamed_sink);
        return names.find(hash).value_or(fmt::format("sink {:#010x}", hash));
    };

    std::map<std::string, size_t> by_name;
    for (const TraceUnit& unit : info.units) {
        const auto hardware = records.hardware_ids.find(unit.cpu);
        const bool reported = hardware != records.hardware_ids.end();
        const bool raw = raw_cpus.contains(unit.cpu) || raw_cpus.contains(-1);
        // A kernel that reports IDs gives none to a CPU that never traced, and the header's guess may be another's.
        if ((!reported && !raw && !records.hardware_ids.empty()) || by_cpu_.contains(unit.cpu)) continue;

        const std::string name = name_for(unit.cpu, reported ? hardware->second.sink_hash() : 0);
        if (raw) {
            by_cpu_[unit.cpu] = add_sink({name, true, true}, trace);
        } else {
            if (!by_name.contains(name)) by_name[name] = add_sink({name, name != unnamed_sink}, trace);
            by_cpu_[unit.cpu] = by_name[name];
        }
        const bool is_armv7 = !is_etmv4_family(unit.protocol);
        trace.sources.push_back({.sink = name,
                                 .trace_id = reported ? hardware->second.trace_id() : unit.trace_id,
                                 .cpu = unit.cpu,
                                 .protocol = unit.protocol,
                                 .core = is_armv7 ? Core::v7a : Core::v8a,
                                 .registers = unit.registers});
    }

    any_ = sinks_.size() == 1 ? 0 : add_sink({std::string(unnamed_sink), false, raw_cpus.contains(-1)}, trace);
    // Where guessed IDs collide, a CPU that ran has the better claim.
    for (const bool ran : {true, false}) {
        for (size_t i = 0; i < trace.sources.size(); ++i) {
            const Source& source = trace.sources[i];
            const int cpu = source.cpu.value_or(-1);
            if (started.contains(cpu) != ran) continue;
            if (!add_to_route(trace, sinks_[index_of(cpu)].route, i) && ran) {
                trace.losses.push_back({GapCause::unknown_source, source.sink,
                                        "Several CPUs have one trace ID, so their trace is mixed. Linux 6.3 and later "
                                        "give each its own."});
            }
            const size_t any_route = sinks_[any_].route;
            if (!sinks_[any_].raw || trace.routes[any_route].sources.empty()) add_to_route(trace, any_route, i);
        }
    }
}

size_t SinkMap::add_sink(Sink sink, Trace& trace) {
    sink.route = trace.routes.size();
    trace.routes.push_back({sink.raw ? Framing::none : Framing::memory});
    sinks_.push_back(std::move(sink));
    return sinks_.size() - 1;
}

size_t SinkMap::index_of(int32_t cpu) const {
    const auto found = by_cpu_.find(cpu);
    return found == by_cpu_.end() ? any_ : found->second;
}

}  // namespace cstrace::tracefile
