#include "capture/pmu/events.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace cstrace::capture {
namespace {

// Each list is in the order of the kernel's numbers.
constexpr std::array generic_hardware_events{
    "cycles",        "instructions", "cache-references",        "cache-misses",           "branches",
    "branch-misses", "bus-cycles",   "stalled-cycles-frontend", "stalled-cycles-backend", "ref-cycles"};
constexpr std::array generic_software_events{"cpu-clock",      "task-clock",   "page-faults",  "context-switches",
                                             "cpu-migrations", "minor-faults", "major-faults", "alignment-faults"};
constexpr std::array generic_caches{"L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB"};
constexpr std::array generic_cache_operations{"load", "store"};

std::vector<PmuEvent> generic_events() {
    std::vector<PmuEvent> events;
    events.reserve(generic_software_events.size() + generic_hardware_events.size());
    for (uint64_t number = 0; const char* name : generic_software_events) {
        events.push_back({name, PERF_TYPE_SOFTWARE, number++});
    }
    for (uint64_t number = 0; const char* name : generic_hardware_events) {
        events.push_back({name, PERF_TYPE_HARDWARE, number++});
    }
    for (uint64_t cache = 0; cache < generic_caches.size(); ++cache) {
        for (uint64_t operation = 0; operation < generic_cache_operations.size(); ++operation) {
            const std::string name = fmt::format("{}-{}", generic_caches[cache], generic_cache_operations[operation]);
            const uint64_t accesses = cache | operation << 8;
            events.push_back({name + "s", PERF_TYPE_HW_CACHE, accesses});
            events.push_back({name + "-misses", PERF_TYPE_HW_CACHE, accesses | PERF_COUNT_HW_CACHE_RESULT_MISS << 16});
        }
    }
    return events;
}

// A definition is as in "event=0x17,edge", and each term's format as in "config:0-7,32-35". Nothing if it is not
// understood, or needs more than `config`.
std::optional<uint64_t> encode_pmu_event(const topology::Path& pmu, const std::string& definition) {
    constexpr std::string_view word = "config:";
    uint64_t config = 0;
    for (const std::string& term : split(definition, ',')) {
        const size_t equals = term.find('=');
        std::optional<uint64_t> value = equals == std::string::npos ? 1 : parse_number(term.substr(equals + 1));
        const std::string format = topology::text_in(pmu / "format" / term.substr(0, equals));
        const auto bits =
            format.starts_with(word) ? topology::parse_cpu_list(format.substr(word.size())) : std::nullopt;
        if (!value || !bits) return std::nullopt;
        for (const int bit : *bits) {
            config |= (*value & 1) << bit % 64;
            *value >>= 1;
        }
    }
    return config;
}

}  // namespace

perf_event_attr PmuEvent::attr() const {
    perf_event_attr attr{.type = type, .size = sizeof attr, .config = config};
    attr.exclude_kernel = attr.exclude_hv = 1;
    return attr;
}

// Arm's and those of x86's hybrid cores name their CPUs in `cpus`. PMUs outside the cores have `cpumask` instead.
std::vector<topology::Path> core_pmus(const std::string& sysfs) {
    std::vector<topology::Path> pmus = topology::entries_of(sysfs + "/bus/event_source/devices");
    std::erase_if(pmus, [](const auto& pmu) { return pmu.filename() != "cpu" && !topology::is_present(pmu / "cpus"); });
    return pmus;
}

// A raw event on one CPU goes to that CPU's PMU, so one event serves every kind of core that gives it the same number.
std::vector<PmuEvent> known_events(const std::string& sysfs) {
    std::vector<PmuEvent> events = generic_events();
    for (const topology::Path& pmu : core_pmus(sysfs)) {
        const auto cpus = topology::parse_cpu_list(topology::text_in(pmu / "cpus")).value_or(topology::CpuSet());
        for (const topology::Path& file : topology::entries_of(pmu / "events")) {
            const std::optional<uint64_t> config = encode_pmu_event(pmu, topology::text_in(file));
            if (!config) continue;
            const auto same = std::ranges::find(events, file.filename().string(), &PmuEvent::name);
            if (same == events.end()) {
                events.push_back({file.filename(), PERF_TYPE_RAW, *config, cpus});
            } else if (same->type == PERF_TYPE_RAW && same->config == *config) {
                same->cpus.insert(cpus.begin(), cpus.end());
            }
        }
    }
    return events;
}

PmuEvent parse_event(std::string_view text, const std::vector<PmuEvent>& known) {
    const size_t colon = text.find(':');
    const std::string name = lower_case(text.substr(0, colon));
    const auto named = std::ranges::find(known, name, [](const PmuEvent& event) { return lower_case(event.name); });
    const std::optional<uint64_t> number = parse_number(name.starts_with('r') ? "0x" + name.substr(1) : name);
    if (named == known.end() && !number) {
        std::vector<std::string> names;
        std::ranges::transform(known, std::back_inserter(names), &PmuEvent::name);
        const std::string hint = suggestion(name, names);
        fail("there is no event {}{}", text.substr(0, colon), hint.empty() ? "; see `cstrace stat --list`" : hint);
    }
    PmuEvent event = named != known.end() ? *named : PmuEvent{fmt::format("r{:x}", *number), PERF_TYPE_RAW, *number};
    if (colon == std::string_view::npos) return event;
    event.period = parse_number(text.substr(colon + 1));
    if (!event.period || *event.period == 0 || *event.period > INT64_MAX) {
        fail(
            "in {}, only a period for `record` may follow the colon, as in {}:100000; the default is user code, and "
            "--kernel adds the kernel",
            text, event.name);
    }
    return event;
}

std::optional<Refusal> refusal_of(perf_event_attr attr, int cpu) {
    attr.disabled = 1;
    try {
        const KernelEvent trial(attr, 0, cpu);
        return std::nullopt;
    } catch (const Refusal& refusal) {
        return refusal;
    }
}

}  // namespace cstrace::capture
