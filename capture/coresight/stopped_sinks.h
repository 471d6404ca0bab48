// Finds the shared sinks that a race in the driver may have left off.
//
// A thread that starts while another CPU is copying the sink out joins a sink that has stopped, and does not restart
// it. All trace then goes nowhere until the sink's last user leaves, which in a busy workload is never.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <set>
#include <vector>

namespace cstrace::capture {

class StoppedSinks {
public:
    struct Event {
        enum class Kind { switch_in, switch_out, copy };
        Kind kind;
        uint64_t time;
        size_t sink;
        int cpu;
        pid_t tid;
    };

    // The events may be in any order, and follow those of the last call.
    void add(std::vector<Event> events);
    // Those that are in use and may be off.
    std::set<size_t> suspects() const;
    void restarted(size_t sink) { sinks_[sink].is_suspect = false; }

private:
    struct Sink {
        std::set<int> users;  // CPUs
        Event last_copy{};
        bool is_suspect = false;
    };

    std::map<size_t, Sink> sinks_;
};

}  // namespace cstrace::capture
