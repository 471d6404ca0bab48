#include "capture/coresight/recorder.h"

#include "base/text.h"
#include "capture/coresight/loops.h"
#include "capture/coresight/preflight.h"
#include "capture/jit/clock_pair.h"
#include "capture/perf/side_band.h"
#include "capture/process/procfs.h"
#include "capture/process/scheduling.h"

namespace cstrace::capture {
namespace {

Host host_with_trace_units(const Tracing& tracing) {
    Host host = read_host(tracing.sysfs);
    check_lossless_scope(tracing, host);
    if (const std::optional<Check> absent = check_for_trace_units(host)) {
        fail("{}\nFor a profile with no trace, `cstrace record -e cycles` samples instead.", absent->message());
    }
    return host;
}

topology::IdScheme likely_ids(const Host& host) {
    return likely_id_scheme(host.topology.pmu.value_or(topology::Pmu()));
}

// The conversion from trace timestamps to the time of records, if the kernel offers one.
std::optional<tracefile::Clock> clock_in(const perf_event_mmap_page& page) {
    if (!page.cap_user_time_zero) return std::nullopt;
    tracefile::Clock clock{page.time_shift, page.time_mult, page.time_zero};
    if (page.cap_user_time_short) std::tie(clock.cycles, clock.mask) = std::pair(page.time_cycles, page.time_mask);
    return clock;
}

// The members are in the order in which they must be made, and undone in reverse.
class TraceRecorder {
public:
    TraceRecorder(const RecordRequest& request, const Tracing& tracing, PartQueue* queue)
        : request_(request), tracing_(tracing), queue_(queue), host_(host_with_trace_units(tracing)) {}

    RecordResult record() {
        try {
            prepare();
            return run();
        } catch (const Refusal& refusal) {
            events_.reset();
            throw Error(explain_trace_refusal(refusal, setup_, host_));
        }
    }

private:
    void prepare() {
        if (const Check check = check_permission(host_, needs_of(tracing_.scope)); check.verdict != Verdict::ok) {
            throw Error(check.message());
        }
        if (!request_.target.command.empty()) workload_.emplace(request_.target.command);
        if (tracing_.scope.kernel) kernel_.emplace();
        setup_ = make_tried_setup(request_.target, tracing_, host_, kernel_ ? &*kernel_ : nullptr);
        if (setup_.needs.cpu_wide && !setup_.trbe_cpus.empty()) keep_cpus_powered();
        if (queue_ != nullptr && tracing_.scope.is_machine()) keep_counting_untraced();

        if (setup_.pause == PauseMethod::signals) pause_ = make_signal_pause();
        if (setup_.pause == PauseMethod::freezer || setup_.pause == PauseMethod::preemption) {
            pause_ = make_freezer(tracing_.scope.pid().value_or(workload_ ? workload_->pid() : 0));
        }
        if (tracing_.scope.is_machine()) return;
        target_ = traces_command() ? EventTarget{EventTarget::Kind::command, workload_->pid()}
                                   : EventTarget{EventTarget::Kind::process, tracing_.scope.pid().value_or(0)};
        if (!setup_.plan.left_out.empty())
            affinity_.emplace(target_.pid, setup_.trace.cpus, tracing_.scope.pid().has_value());
    }

    // A CPU-wide event stays on while its CPU is idle. If the CPU then powers down, Linux 6.12 restores the ETE but not
    // the TRBE, which has hung machines.
    void keep_cpus_powered() {
        if (shallow_idle_.emplace().is_held()) return;
        setup_.notes.emplace_back(
            "/dev/cpu_dma_latency cannot be written, so a CPU may power down while it is traced, "
            "which hangs some machines with a TRBE");
    }

    // A byte of trace takes more than a byte of trace to count.
    void keep_counting_untraced() const {
        topology::CpuSet spare = affinity_of(0);
        std::erase_if(spare, [this](int cpu) { return setup_.trace.cpus.contains(cpu); });
        if (!spare.empty()) return queue_->count_on(spare);
        if (request_.strobe() == nullptr)
            fail("--reduce with -a would trace its own counting; leave it a CPU with -C, or add --strobe");
    }

    // A workload can set its own affinity, and the kernel says nothing when it runs where we do not trace.
    std::unique_ptr<EventSet> count_time_elsewhere() const {
        EventSpec clock{.name = "task-clock"};
        clock.attr.type = PERF_TYPE_SOFTWARE;
        clock.attr.config = PERF_COUNT_SW_TASK_CLOCK;
        clock.attr.exclude_kernel = clock.attr.exclude_hv = 1;
        if (!affinity_) return nullptr;
        for (const auto& [reason, cpus] : setup_.plan.left_out) clock.cpus.insert(cpus.begin(), cpus.end());
        return std::make_unique<EventSet>(std::vector{clock}, target_, 0);
    }

    tracefile::RecordingStart describe_recording(const EventSet& events) const {
        tracefile::RecordingStart start{.events = describe_events(events), .units = setup_.units};
        if (setup_.needs.cpu_wide) start.binding = tracefile::EventBinding::cpus;
        if (tracing_.is_snapshot()) start.mode = tracefile::RecordingMode::snapshot;
        if (tracing_.is_lossless()) start.mode = tracefile::RecordingMode::lossless;
        start.filtered = !tracing_.filters.empty();
        start.kernel_el = host_.topology.pmu.value_or(topology::Pmu()).kernel_el();
        if (setup_.needs.cpu_wide && target_.pid > 0) start.workload_pids = {target_.pid};
        start.embedded_code = own_vdso();
        if (start.filtered) start.facts.emplace_back("filter", join(tracing_.filters, ", "));
        if (tracing_.is_lossless()) start.facts.emplace_back("pause", name_of(setup_.pause));
        if (tracing_.scope.kernel && pause_) {
            start.facts.emplace_back("note", fmt::format("the kernel's share includes the interrupts and context "
                                                         "switches with which the recorder paused the workload ({})",
                                                         name_of(setup_.pause)));
        }
        if (tracing_.scope.kernel) start.form = tracefile::FileForm::directory;
        return start;
    }

    static void add_clock_pair(TraceRun& run) {
        const auto clock = clock_in(run.events.cpus().begin()->second.ring.page());
        if (const auto pair = clock ? read_clock_pair(*clock) : std::nullopt) run.end.clock_pairs.push_back(*pair);
    }

    void describe_what_exists(EventSet& events, TraceOutput& output) {
        tracefile::PerfWriter& writer = output.writer();
        if (const auto clock = clock_in(events.cpus().begin()->second.ring.page())) writer.write_clock(*clock);
        if (kernel_) {
            kernel_->hold_scheduler_hooks();
            kernel_->save(output.kcore_directory());
            for (const tracefile::Mapping& mapping : kernel_->mappings()) writer.write(mapping);
        }
        if (setup_.needs.cpu_wide) {
            describe_all_processes(writer);
        } else if (tracing_.scope.pid()) {
            describe_process(*tracing_.scope.pid(), writer);
        }
    }

    // Stopped just after its exec, a command runs none of our code under CPU-wide events, cannot fill a sink while we
    // get ready, and cannot call a trigger before that is set.
    void hold_command() {
        const Snapshot* snapshot = request_.snapshot();
        const bool has_trigger = snapshot != nullptr && snapshot->trigger;
        is_held_ =
            workload_ && (setup_.needs.cpu_wide || tracing_.is_lossless() || has_trigger) && workload_->start_stopped();
        if (!watch_ || (!is_held_ && !tracing_.scope.pid()) || watch_->arm()) return;
        if (is_held_ && !tracing_.scope.pid()) workload_->load_libraries();
        if (!watch_->arm()) request_.announce("so far, " + watch_->why_unarmed());
    }

    void begin(EventSet& events, tracefile::PerfWriter& writer) {
        if (is_held_ || !workload_) writer.start();
        if (!events.specs().front().attr.enable_on_exec) events.enable(0);
        if (tracing_.scope.pid() && !tracing_.is_lossless()) {  // again, for a thread that was starting just then
            ::usleep(1000);
            events.enable(0);
        }
        if (is_held_) workload_->resume();
        if (!is_held_ && workload_) workload_->start();
        has_begun_ = true;
        writer.start();
    }

    RecordResult run() {
        elsewhere_ = count_time_elsewhere();
        const EventTarget traced = setup_.needs.cpu_wide ? EventTarget() : target_;
        EventSet& events = events_.emplace(std::vector{setup_.trace, setup_.side_band}, traced, setup_.ring_size);
        if (const Snapshot* snapshot = request_.snapshot())
            watch_.emplace(*snapshot, traced, setup_.side_band.cpus, request_.announce);
        TraceOutput output(request_, describe_recording(events), queue_);
        describe_what_exists(events, output);
        for (const std::string& note : setup_.notes) request_.announce(note);

        RunControl control(workload_ ? &*workload_ : nullptr, tracing_.scope.pid(), request_.target.seconds);
        hold_command();
        RecordResult result;
        try {
            trace(events, output, control, result);
        } catch (const Error& error) {
            if (!has_begun_ || !traces_command()) throw;
            control.outlive_failure(error, request_.warn, [this] { stop_watching(); });
            throw;
        }
        result.failure = watch_ ? watch_->why_unarmed() : "";
        stop_watching();
        if (traces_command()) control.let_command_run();
        result.status = control.finish();
        return result;
    }

    // Beside -p, a command only times the recording.
    bool traces_command() const { return workload_ && !tracing_.scope.pid(); }

    void stop_watching() {
        watch_.reset();
        events_.reset();
        pause_.reset();
    }

    void trace(EventSet& events, TraceOutput& output, RunControl& control, RecordResult& result) {
        tracefile::PerfWriter& writer = output.writer();
        TraceRun run{host_, setup_, events, output, writer, control, target_.pid, {}, {}, request_.announce};
        run.begin = [&] { begin(events, writer); };
        run.finish_file = [&] {
            result.notes.clear();
            explain_losses(run, elsewhere_.get(), result.notes);
            output.add_losses(run.end);
            add_clock_pair(run);
            finish_with_code_hashes(writer, run.end);
            result.why_empty = writer.trace_bytes() == 0 ? run.end.why_empty : "";
            // The first pair stays, since a jitdump may date code from any earlier part.
            run.end.clock_pairs.resize(std::min<size_t>(run.end.clock_pairs.size(), 1));
            run.end = {.clock_pairs = run.end.clock_pairs};
        };
        add_clock_pair(run);
        if (tracing_.is_lossless()) {
            record_losslessly(run, pause_.get(), tracing_.timestamps || tracing_.cycles);
        } else if (watch_) {
            record_snapshots(run, *request_.snapshot(), *watch_);
        } else if (const Strobe* strobe = request_.strobe()) {
            record_strobed(run, *strobe);
        } else {
            record_plainly(run);
        }
        if (!output.is_unused()) run.finish_file();
        output.close();
        result.bytes = writer.trace_bytes();
    }

    void explain_losses(TraceRun& run, const EventSet* elsewhere, std::vector<std::string>& notes) const {
        topology::CpuSet strayed;
        for (const KernelEvent* counter :
             elsewhere != nullptr ? elsewhere->events(0) : std::vector<const KernelEvent*>()) {
            if (counter->read()[0] != 0) strayed.insert(counter->cpu());
        }
        run.end.why_empty = !tracing_.filters.empty()
                                ? "None of the code that --filter names ran."
                                : "The workload ran no code while it was traced, or it is set-user-ID.";
        if (!setup_.filter.doubt.empty())
            run.end.why_empty =
                "Either none of the code that --filter names ran, or the kernel did not match its file on overlayfs.";
        if (const std::optional<tracefile::Gap> patched = kernel_ ? kernel_->change_since_saving() : std::nullopt) {
            run.end.losses.push_back(*patched);
        }
        if (!strayed.empty()) {
            notes.push_back(fmt::format("the workload moved itself to {}, which this recording does not trace",
                                        topology::cpus_text(strayed)));
            run.end.why_empty = "The workload moved itself to CPUs that were not traced.";
            run.end.losses.push_back(
                {tracefile::GapCause::not_recorded, topology::cpus_text(strayed), run.end.why_empty});
        }
        if (!run.never_started.empty()) {
            notes.push_back(explain_failed_start(run.never_started, host_, other_tracers()));
            run.end.why_empty = "Tracing did not start: something else held the sink or the trace unit.";
        }
    }

    const RecordRequest& request_;
    const Tracing& tracing_;
    PartQueue* queue_;
    Host host_;
    TraceSetup setup_;
    EventTarget target_;
    std::optional<KernelText> kernel_;
    std::optional<Workload> workload_;
    std::optional<ScopedAffinity> affinity_;
    std::unique_ptr<Pause> pause_;
    std::optional<ScopedShallowIdle> shallow_idle_;
    std::unique_ptr<EventSet> elsewhere_;
    std::optional<EventSet> events_;
    std::optional<SnapshotWatch> watch_;
    bool is_held_ = false;
    bool has_begun_ = false;
};

}  // namespace

RecordResult record_trace(const RecordRequest& request, const Tracing& tracing, PartQueue* queue) {
    Tracing own = tracing;
    if (const std::optional<pid_t> pid = tracing.scope.pid()) own.scope.subject = Scope::Process{process_of(*pid)};
    return TraceRecorder(request, own, queue).record();
}

std::string describe_trace_plan(const RecordRequest& request, const Tracing& tracing) {
    const Host host = host_with_trace_units(tracing);
    std::optional<KernelText> kernel;
    if (tracing.scope.kernel && !tracing.filters.empty()) kernel.emplace();
    const TraceSetup setup =
        make_trace_setup(request.target, tracing, host, likely_ids(host), kernel ? &*kernel : nullptr);
    for (const std::string& note : setup.notes) request.announce(note);
    if (host.topology.links == topology::LinkEvidence::none && setup.plan.shares_a_sink()) {
        request.announce("sysfs does not show the links, so a real recording first asks the kernel for them");
    }
    if (*host.topology.online().rbegin() >= first_cpu_without_fixed_id) {
        request.announce("how this kernel gives out trace IDs is a guess from sysfs; a real recording asks it");
    }
    return describe_setup(setup, tracing, host);
}

}  // namespace cstrace::capture
