#include "capture/pmu/session.h"

#include <algorithm>

#include "base/text.h"
#include "capture/perf/side_band.h"
#include "capture/pmu/checks.h"
#include "capture/process/procfs.h"
#include "capture/process/run_control.h"

namespace cstrace::capture {
namespace {

topology::CpuSet cpus_to_use(const Scope& scope, const topology::CpuSet& online) {
    topology::CpuSet cpus = scope.chosen_cpus().value_or(online);
    if (!std::ranges::includes(online, cpus)) fail("-C {} goes beyond {}", scope.cpus, topology::cpus_text(online));
    return cpus;
}

bool is_forbidden(const Refusal& refusal) { return refusal.code == EACCES || refusal.code == EPERM; }

}  // namespace

PmuSession::PmuSession(const CountRequest& request, Use use)
    : request_(request),
      host_(read_host("/sys")),
      known_(known_events("/sys")),
      needs_(needs_of(request.scope)),
      cpus_(cpus_to_use(request.scope, host_.topology.online())) {
    if (const Check check = check_permission(host_, needs_); check.verdict != Verdict::ok) {
        throw Error(check.message());
    }
    for (const std::string& list : request.events) {
        for (const std::string& text : split(list, ',')) add_event(parse_event(text, known_), use);
    }
    if (events_.empty() && use == Use::sample) fail("-e needs an event, such as cycles; see `cstrace stat --list`");
    if (events_.empty()) add_usual_events();

    if (!request.target.command.empty()) workload_.emplace(request.target.command);
    if (request.scope.pid()) {
        target_ = {EventTarget::Kind::process, process_of(*request.scope.pid())};
    } else if (!needs_.cpu_wide) {
        target_ = {EventTarget::Kind::command, workload_->pid()};
    }
    if (target_.kind == EventTarget::Kind::command && !request.scope.cpus.empty())
        affinity_.emplace(target_.pid, cpus_, false);
}

void PmuSession::add_usual_events() {
    for (const char* name :
         {"task-clock", "page-faults", "context-switches", "cycles", "instructions", "branch-misses"}) {
        const PmuEvent event = parse_event(name, known_);
        const bool allowed = !event.happens_in_kernel() || host_.allows(1);
        if (allowed && !(event.is_hardware() && refusal_of(event.attr(), *cpus_.begin()))) add_event(event, Use::count);
    }
    if (std::ranges::none_of(events_, &PmuEvent::is_hardware)) {
        request_.announce("no hardware events can be counted here; `cstrace doctor` says why");
    }
}

void PmuSession::add_event(PmuEvent event, Use use) {
    if (use == Use::count && event.period) fail("counting takes no period: write {} alone", event.name);
    if (event.happens_in_kernel() && !request_.scope.kernel && (use == Use::sample || !host_.allows(1))) {
        fail("{} happens only in the kernel; add --kernel", event.name);
    }
    EventSpec spec{.name = event.name, .attr = event.attr(), .cpus = cpus_};
    if (request_.scope.kernel || event.happens_in_kernel()) spec.attr.exclude_kernel = spec.attr.exclude_hv = 0;
    std::erase_if(spec.cpus, [&](int cpu) { return !event.cpus.empty() && !event.cpus.contains(cpu); });
    if (spec.cpus.empty()) fail("only {} can count {}", topology::cpus_text(event.cpus), event.name);
    if (spec.cpus != cpus_)
        request_.announce(fmt::format("only {} can count {}", topology::cpus_text(spec.cpus), spec.name));

    const int cpu = *spec.cpus.begin();
    std::optional<Refusal> refusal = refusal_of(spec.attr, cpu);
    if (refusal && refusal->code == EOPNOTSUPP && spec.attr.exclude_kernel) {
        spec.attr.exclude_kernel = spec.attr.exclude_hv = 0;
        refusal = refusal_of(spec.attr, cpu);
        if (!refusal) request_.announce(fmt::format("this PMU cannot leave the kernel out of {}", event.name));
    }
    if (event.is_cycles() && !(refusal && is_forbidden(*refusal))) {
        const CounterTrial trial = refusal ? CounterTrial::refused : try_counter(cpu);
        const CounterTrial enough = use == Use::sample ? CounterTrial::works : CounterTrial::silent;
        if (trial != CounterTrial::forbidden && trial < enough) {
            const std::optional<Check> problem = pmu_problem(examine_pmu(host_));
            request_.announce(fmt::format("using the timer (cpu-clock, in nanoseconds) instead of cycles, since {}",
                                          problem ? problem->finding : "the PMU does not count them"));
            return add_event({"cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, {}, event.period}, use);
        }
    }
    if (refusal) fail_refused(event, *refusal);
    if (const auto twin = std::ranges::find(events_, event.name, &PmuEvent::name); twin != events_.end()) {
        if (twin->period != event.period) fail("{} is given twice, with different periods; choose one", event.name);
        return;
    }
    spec.attr.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
    events_.push_back(std::move(event));
    specs_.push_back(std::move(spec));
}

void PmuSession::fail_refused(const PmuEvent& event, const Refusal& refusal) const {
    if (!event.is_hardware() || is_forbidden(refusal)) throw Error(explain_refusal(refusal, host_, needs_));
    if (const std::optional<Check> problem = pmu_problem(examine_pmu(host_))) {
        fail("{} cannot be counted: {}", event.name, problem->message());
    }
    fail("this PMU has no event for {}; `cstrace stat --list` shows those that it has", event.name);
}

// An event's own idea of how long it was enabled includes the time that its thread spent on other CPUs. So each is
// compared with a stopwatch: a software event, which never has to wait for a counter.
EventSet& PmuSession::open(std::vector<EventSpec> specs, size_t ring_size) {
    EventSpec stopwatch{"dummy:u", PmuEvent{.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY}.attr(), cpus_};
    stopwatch.attr.sample_type = common_sample_type;
    stopwatch.attr.sample_id_all = 1;
    stopwatch.attr.read_format = specs.front().attr.read_format;
    specs.insert(specs.begin() + static_cast<ptrdiff_t>(events_.size()), stopwatch);
    try {
        return set_.emplace(std::move(specs), target_, ring_size);
    } catch (const Refusal& refusal) {
        if (refusal.code == ENOENT || refusal.code == EOPNOTSUPP) {
            if (const std::optional<Check> problem = pmu_problem(examine_pmu(host_))) throw Error(problem->message());
        }
        throw Error(explain_refusal(refusal, host_, needs_));
    }
}

int PmuSession::run(const std::function<void()>& started, const std::function<void()>& drain) {
    using namespace std::chrono_literals;
    const size_t stopwatch = events_.size();
    const auto attached = request_.scope.pid() ? std::optional(target_.pid) : std::nullopt;
    RunControl control(workload_ ? &*workload_ : nullptr, attached, request_.target.seconds);
    if (!set_->cpus().empty()) control.watch(set_->fds());
    // The stopwatch starts last and stops first.
    for (size_t spec = 0; spec <= stopwatch && target_.kind == EventTarget::Kind::everything; ++spec)
        set_->enable(spec);
    if (workload_) workload_->start();
    started();
    try {
        while (control.wait(1s)) drain();
    } catch (const Error& error) {
        if (target_.kind != EventTarget::Kind::command) throw;
        control.outlive_failure(error, request_.announce, [this] { set_.reset(); });
        throw;
    }
    for (size_t spec = stopwatch + 1; spec-- > 0;) set_->disable(spec);
    drain();
    return control.finish();
}

PmuSession::Reading PmuSession::read(size_t event) const {
    Reading reading;
    uint64_t running = 0;
    for (const KernelEvent* counter : set_->events(event)) {
        const auto values = counter->read();
        reading.count += values[0];
        running += values[1];
        reading.lost += values[2];
    }
    uint64_t elapsed = 0;
    for (const KernelEvent* stopwatch : set_->events(events_.size())) {
        if (specs_[event].cpus.contains(stopwatch->cpu())) elapsed += stopwatch->read()[1];
    }
    const double share = elapsed == 0 ? 1 : static_cast<double>(running) / static_cast<double>(elapsed);
    constexpr double as_good_as_all = 0.99;
    if (events_[event].is_hardware() && share < as_good_as_all) reading.share_counted = share;
    return reading;
}

std::optional<std::string> PmuSession::multiplexing() const {
    for (size_t event = 0; event < events_.size(); ++event) {
        if (read(event).share_counted == 1) continue;
        return explain_multiplexing(std::ranges::count_if(events_, &PmuEvent::is_hardware), examine_pmu(host_));
    }
    return std::nullopt;
}

}  // namespace cstrace::capture
