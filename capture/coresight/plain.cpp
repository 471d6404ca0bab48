// Recording that never holds the workload up. A sink is copied out only when its last user leaves the CPU, so one
// that stays in use is emptied now and then: otherwise a long run would leave a single sinkful.
#include <algorithm>

#include "capture/coresight/loops.h"

namespace cstrace::capture {
namespace {

class PlainLoop {
public:
    explicit PlainLoop(TraceRun& run) : run_(run), collector_(run.events, run.setup, run.writer, run.workload) {}

    void record() {
        run_.control.watch(run_.events.fds());
        run_.begin();
        last_delivery_.assign(collector_.sinks().size(), RunControl::Clock::now());
        while (run_.control.wait(std::min<Duration>(interval, run_.output.time_left()))) {
            collector_.drain();
            const bool ends_part = run_.output.is_part_due();
            for (size_t i = 0; i < last_delivery_.size(); ++i)
                empty_if_due(collector_.sinks()[i], last_delivery_[i], ends_part);
            collector_.restart_after_losses();
            if (ends_part) run_.next_part(collector_);
        }
        run_.events.disable(0);
        run_.conclude(collector_);
    }

private:
    static constexpr std::chrono::milliseconds interval{100};

    void empty_if_due(TraceCollector::Sink& sink, RunControl::Clock::time_point& last_delivery, bool ends_part) {
        const topology::Device& device = run_.host.topology.devices[sink.device];
        const auto now = RunControl::Clock::now();
        std::vector<int> users = sink.cpus;
        if (!run_.setup.needs.cpu_wide) std::erase_if(users, [&](int cpu) { return collector_.running_on(cpu) == 0; });
        if (std::exchange(sink.delivered, 0) != 0 || users.empty()) last_delivery = now;
        // A shared sink cannot be emptied without a gap, so there is less haste until trace is being lost anyway.
        const auto longest_wait = users.size() == 1 || sink.wrapped ? interval : 10 * interval;
        const bool is_due = device.kind != topology::Kind::trbe && now - last_delivery >= longest_wait;
        if (users.empty() || (!is_due && !ends_part)) return;

        if (users.size() == 1) {
            collector_.busy_cpus(sink);
            collector_.flush(users.front());
            if (collector_.busy_cpus(sink) > 1) {
                run_.end.losses.push_back({tracefile::GapCause::driver_race, device.name,
                                           "A CPU started while another was copying the sink out."});
            }
            collector_.drain();
        } else {
            collector_.stop(sink);
            collector_.drain();
            collector_.start(sink);
            run_.end.losses.push_back({tracefile::GapCause::not_recorded, device.name,
                                       "Tracing was off while the recorder emptied a sink that CPUs share; --lossless "
                                       "pauses a workload meanwhile."});
        }
        sink.delivered = 0;
        last_delivery = now;
    }

    TraceRun& run_;
    TraceCollector collector_;
    std::vector<RunControl::Clock::time_point> last_delivery_;  // by sink
};

}  // namespace

void record_plainly(TraceRun& run) { PlainLoop(run).record(); }

}  // namespace cstrace::capture
