// Recording that pauses the workload before a sink can fill.
//
// Where CPUs share a sink, the events are CPU-wide, so that only we start and stop them, one at a time: events that
// follow tasks race in the driver. They are off only while the workload is frozen. Where each sink has one CPU, the
// events follow the workload and are never off, and the pause only keeps it from outrunning the disk.
#include "capture/coresight/drain_schedule.h"
#include "capture/coresight/loops.h"
#include "capture/process/scheduling.h"

namespace cstrace::capture {
namespace {

// Delays Ctrl-Z. If the recorder stopped during a pause, the workload would stay paused.
class ScopedBlockStop {
public:
    ScopedBlockStop() {
        sigset_t stops;
        sigemptyset(&stops);
        for (const int number : {SIGTSTP, SIGTTIN, SIGTTOU}) sigaddset(&stops, number);
        ::sigprocmask(SIG_BLOCK, &stops, &old_mask_);
    }
    ScopedBlockStop(const ScopedBlockStop&) = delete;
    ScopedBlockStop& operator=(const ScopedBlockStop&) = delete;
    ~ScopedBlockStop() { ::sigprocmask(SIG_SETMASK, &old_mask_, nullptr); }

private:
    sigset_t old_mask_{};
};

class LosslessLoop {
public:
    LosslessLoop(TraceRun& run, Pause& pause, double dense_rate)
        : run_(run),
          pause_(pause),
          collector_(run.events, run.setup.plan, run.writer, run.workload),
          schedule_(sink_sizes(), dense_rate),
          cpu_wide_(run.setup.needs.cpu_wide) {}

    void record() {
        // Elsewhere we neither take the workload's CPUs nor add to its trace.
        const topology::CpuSet old_cpus = affinity_of(0);
        topology::CpuSet spare = old_cpus;
        std::erase_if(spare, [&](int cpu) { return run_.setup.trace.cpus.contains(cpu); });
        traces_us_ = !(!spare.empty() && set_affinity(0, spare)) && cpu_wide_;
        {
            const ScopedRealTime real_time;
            collector_.drain();
            run_.begin();
            while (sleep_while_safe()) empty_sinks();
            const ScopedBlockStop no_stop;
            if (cpu_wide_) hold();
            run_.events.disable(0);
            pause_.release();
        }
        set_affinity(0, old_cpus);
        collector_.drain();
        run_.end.build_ids = collector_.build_ids().list();
        run_.never_started = collector_.never_started();
    }

private:
    std::vector<DrainSchedule::Sink> sink_sizes() {
        // An event that is flushed starts again before we have freed its last fragment.
        const uint64_t buffer = run_.setup.trace.trace_size / (run_.setup.needs.cpu_wide ? 1 : 2);
        std::vector<DrainSchedule::Sink> sizes;
        for (const TraceCollector::Sink& sink : collector_.sinks()) {
            sizes.push_back({capacity_of(run_.host.topology.devices[sink.device], buffer), sink.cpus.size()});
        }
        return sizes;
    }

    // False if the recording is over.
    bool sleep_while_safe() {
        using Seconds = std::chrono::duration<double>;
        auto before = RunControl::Clock::now();
        while (const std::optional<double> sleep = schedule_.safe_sleep()) {
            if (!run_.control.wait(std::chrono::duration_cast<std::chrono::nanoseconds>(Seconds(*sleep)))) return false;
            const auto now = RunControl::Clock::now();
            const double slept = Seconds(now - std::exchange(before, now)).count();
            collector_.look();
            const uint64_t own_trace = traces_us_ ? 512 + 64 * run_.events.cpus().size() : 0;
            for (size_t i = 0; i < collector_.sinks().size(); ++i) {
                const TraceCollector::Sink& sink = collector_.sinks()[i];
                // Even an idle CPU runs the kernel's code.
                const size_t busy =
                    cpu_wide_ && run_.setup.needs.kernel ? sink.cpus.size() : collector_.busy_cpus(sink);
                schedule_.account(i, slept * static_cast<double>(busy), own_trace);
            }
        }
        return true;
    }

    void hold() {
        std::set<pid_t> running;
        if (run_.setup.pause == PauseMethod::signals) {
            for (const int cpu : run_.setup.trace.cpus) running.insert(collector_.running_on(cpu));
            running.erase(0);
        }
        pause_.hold(collector_.processes(), running);
    }

    void empty_sinks() {
        const ScopedBlockStop no_stop;
        hold();
        if (cpu_wide_) {
            run_.events.disable(0);  // which interrupts each CPU, and so completes the freeze
        } else {
            for (const int cpu : run_.setup.trace.cpus) collector_.flush(cpu);
        }
        collector_.drain();
        for (size_t i = 0; i < collector_.sinks().size(); ++i) {
            TraceCollector::Sink& sink = collector_.sinks()[i];
            schedule_.emptied(i, std::exchange(sink.delivered, 0), std::exchange(sink.wrapped, false));
        }
        // A thread that was starting as we attached may have inherited its events disabled.
        if (collector_.saw_truncation() || cpu_wide_ || !emptied_before_) run_.events.enable(0);
        emptied_before_ = true;
        pause_.release();
    }

    TraceRun& run_;
    Pause& pause_;
    TraceCollector collector_;
    DrainSchedule schedule_;
    bool cpu_wide_;
    bool traces_us_ = false;
    bool emptied_before_ = false;
};

}  // namespace

void record_losslessly(TraceRun& run, Pause& pause, bool dense_options) {
    LosslessLoop(run, pause, measure_dense_rate() * (dense_options ? 3 : 1)).record();
}

}  // namespace cstrace::capture
