// Recording that pauses the workload before a sink can fill.
//
// Where CPUs share a sink, the events are CPU-wide, so that only we start and stop them, one at a time: events that
// follow tasks race in the driver. They are off only while the workload is held. Where each sink has one CPU, the
// events follow the workload and are never off, and the pause only keeps it from outrunning the recorder.
//
// The whole machine cannot be paused. With a TRBE in each CPU it need not be: a CPU's event is off only while the
// recorder itself runs there.
#include "capture/coresight/drain_schedule.h"
#include "capture/coresight/loops.h"
#include "capture/coresight/ring_ends.h"
#include "capture/process/preemption.h"
#include "capture/process/procfs.h"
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
    LosslessLoop(TraceRun& run, Pause* pause, double dense_rate)
        : run_(run),
          cpus_(run.setup.trace.cpus),
          pause_(pause),
          collector_(run.events, run.setup, run.writer, run.workload),
          ring_ends_(run.host, run.setup, run.events, collector_),
          schedule_(sink_sizes(), dense_rate),
          cpu_wide_(run.setup.needs.cpu_wide) {}

    void record() {
        // Elsewhere we neither take the workload's CPUs nor add to its trace.
        const topology::CpuSet old_cpus = affinity_of(0);
        topology::CpuSet spare = old_cpus;
        std::erase_if(spare, [&](int cpu) { return cpus_.contains(cpu); });
        traces_us_ = !(!spare.empty() && set_affinity(0, spare)) && cpu_wide_;
        {
            const ScopedRealTime real_time;
            place_counting(spare, real_time.is_real_time());
            if (run_.setup.pause == PauseMethod::preemption) preemption_.emplace(cpus_);
            collector_.drain();
            run_.begin();
            while (sleep_while_safe()) empty_sinks();
            stop_tracing();
        }
        set_affinity(0, old_cpus);
        run_.conclude(collector_);
    }

private:
    bool traces_machine() const { return run_.workload < 0; }

    // Counting must neither be traced, which would give it more to count, nor hold up a recorder that is not real-time.
    void place_counting(const topology::CpuSet& spare, bool is_real_time) {
        PartQueue* queue = run_.output.queue();
        if (queue == nullptr) return;
        run_.output.set(traces_us_ ? TraceOutput::WhenBehind::never : TraceOutput::WhenBehind::wait);
        if (!cpu_wide_ && !is_real_time) queue->count_on(cpus_);
        if (cpu_wide_ && !traces_us_) queue->count_on(spare);
    }

    std::vector<DrainSchedule::Sink> sink_sizes() {
        const uint64_t ring = run_.setup.trace.trace_size;
        // An event that is flushed starts again before we have freed its last fragment.
        const uint64_t buffer = ring / (run_.setup.needs.cpu_wide ? 1 : 2);
        std::vector<DrainSchedule::Sink> sizes;
        for (const TraceCollector::Sink& sink : collector_.sinks()) {
            const topology::Device& device = run_.host.topology.devices[sink.device];
            const bool is_trbe = device.kind == topology::Kind::trbe;
            sizes.push_back({is_trbe ? RingEnds::capacity(ring) : capacity_of(device, buffer), sink.cpus.size()});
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
                TraceCollector::Sink& sink = collector_.sinks()[i];
                // Even an idle CPU runs the kernel's code.
                const size_t busy =
                    cpu_wide_ && run_.setup.needs.kernel ? sink.cpus.size() : collector_.busy_cpus(sink);
                schedule_.account(i, slept * static_cast<double>(busy), own_trace + std::exchange(sink.padding, 0));
            }
            // A frozen workload makes no trace, so the schedule alone would leave it frozen.
            if (paused_ ? pause_->is_complete() : run_.output.is_part_due()) break;
        }
        return true;
    }

    void empty_sinks() {
        if (!no_stop_) no_stop_.emplace();
        if (traces_machine()) {
            empty_from_each_cpu();
        } else if (preemption_) {
            empty_while_preempted();
        } else {
            empty_while_paused();
        }
        for (size_t i = 0; i < collector_.sinks().size(); ++i) {
            TraceCollector::Sink& sink = collector_.sinks()[i];
            schedule_.emptied(i, std::exchange(sink.delivered, 0), std::exchange(sink.wrapped, false));
            sink.padding = 0;
        }
        if (!paused_) no_stop_.reset();
    }

    void empty_while_paused() {
        hold();
        if (cpu_wide_) {
            run_.events.disable(0);  // which interrupts each CPU, and so completes the freeze
        } else {
            for (const int cpu : cpus_) collector_.flush(cpu);
        }
        collector_.drain();
        if (run_.output.is_part_due()) run_.next_part(collector_);
        pass_ring_ends();
        restart_events();
        release();
    }

    // Nothing may wait for the disk while the CPUs are taken, so trace piles up in memory. When there is much of it,
    // the workload is frozen as well. It gets there over the next rounds, and then the pile is written.
    void empty_while_preempted() {
        constexpr uint64_t most_in_memory = 16 << 20;
        if (paused_ && pause_->is_complete()) return empty_while_paused();
        preemption_->hold();  // which stops the events that follow the workload
        if (cpu_wide_) {
            for (const int cpu : cpus_) collector_.take_recent_processes(cpu);
            run_.events.disable(0);
        }
        for (const auto& [cpu, rings] : run_.events.cpus()) collector_.set_aside(cpu);
        pass_ring_ends();
        if (cpu_wide_) {
            // What runs on each CPU is a thread of ours, so there is no need to go there.
            for (const KernelEvent* event : run_.events.events(0)) event->enable();
            for (const int cpu : cpus_) check_workload_kept_off(cpu);
        } else {
            restart_events();
        }
        if (!paused_ && (collector_.bytes_set_aside() > most_in_memory || run_.output.is_part_due())) hold();
        preemption_->release();
        // A thread that waits for a device may be long in freezing. Tracing is on, so a wrap would not go unflagged.
        if (collector_.bytes_set_aside() > 4 * most_in_memory) collector_.drain();
    }

    void empty_from_each_cpu() {
        hold();
        {
            CpuVisit visit;
            for (const KernelEvent* event : run_.events.events(0)) {
                const int cpu = event->cpu();
                const bool is_there = visit.move_to(cpu);
                collector_.take_recent_processes(cpu);
                event->disable();
                collector_.set_aside(cpu);
                if (is_there && ring_ends_.is_near(cpu)) ring_ends_.pass(cpu);
                event->enable();
                check_workload_kept_off(cpu);
            }
        }
        collector_.drain();
        if (run_.output.is_part_due()) run_.next_part(collector_);
        release();
        if (run_.setup.needs.kernel && !std::exchange(emptied_before_, true)) {
            run_.end.losses.push_back({tracefile::GapCause::not_recorded, "interrupts",
                                       "A CPU still takes interrupts while the recorder empties its TRBE."});
        }
    }

    void check_workload_kept_off(int cpu) {
        std::set<pid_t> intruders = collector_.take_recent_processes(cpu);
        // The kernel's migration threads outrank every other, and run no user code.
        if (!run_.setup.needs.kernel) std::erase_if(intruders, is_kernel_thread);
        if (intruders.empty()) return;
        run_.end.losses.push_back({tracefile::GapCause::not_recorded, topology::cpus_text({cpu}),
                                   "Another thread took the CPU from the recorder while tracing was off; give the "
                                   "recorder the higher real-time priority."});
    }

    void pass_ring_ends() {
        std::optional<CpuVisit> visit;
        for (const int cpu : run_.setup.trbe_cpus) {
            if (!ring_ends_.is_near(cpu)) continue;
            if (!visit) visit.emplace();
            if (visit->move_to(cpu)) ring_ends_.pass(cpu);
        }
    }

    void restart_events() {
        // A thread that was starting as we attached may have inherited its events disabled.
        const bool first_time = !std::exchange(emptied_before_, true);
        collector_.restart_after_losses();
        if (cpu_wide_ || first_time) run_.events.enable(0);
        if (!cpu_wide_) return;
        // Our visit to each CPU has woken its migration thread, which must not count as a busy spell.
        collector_.look();
        for (const TraceCollector::Sink& sink : collector_.sinks()) collector_.busy_cpus(sink);
    }

    void stop_tracing() {
        if (!no_stop_) no_stop_.emplace();
        // The events stop one at a time, and a thread that ran meanwhile could move between them and leave a hole.
        if (cpu_wide_ && !preemption_) hold();
        if (cpu_wide_ && preemption_) preemption_->hold();
        run_.events.disable(0);
        preemption_.reset();
        release();
        no_stop_.reset();
    }

    void hold() {
        if (pause_ == nullptr) return;
        std::set<pid_t> running;
        if (run_.setup.pause == PauseMethod::signals) {
            for (const int cpu : cpus_) running.insert(collector_.running_on(cpu));
            running.erase(0);
        }
        pause_->hold(collector_.processes(), running);
        paused_ = true;
    }

    void release() {
        if (std::exchange(paused_, false)) pause_->release();
    }

    TraceRun& run_;
    const topology::CpuSet& cpus_;
    Pause* pause_;
    TraceCollector collector_;
    RingEnds ring_ends_;
    DrainSchedule schedule_;
    std::optional<Preemption> preemption_;
    std::optional<ScopedBlockStop> no_stop_;
    bool cpu_wide_;
    bool paused_ = false;
    bool traces_us_ = false;
    bool emptied_before_ = false;
};

}  // namespace

void record_losslessly(TraceRun& run, Pause* pause, bool dense_options) {
    LosslessLoop(run, pause, measure_dense_rate() * (dense_options ? 3 : 1)).record();
}

}  // namespace cstrace::capture
