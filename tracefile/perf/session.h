// How the cs_etm events of a perf.data were set up, as far as the file shows it.
#pragma once

#include <cstdint>

namespace cstrace::tracefile {

struct Session {
    enum class Scope : uint8_t {
        cpus,                 // the events are bound to CPUs, and trace whatever runs there
        tasks,                // the events follow tasks
        tasks_with_switches,  // the same, and every switch of a traced task has a SWITCH record with its CPU
    };
    enum class Rings : uint8_t {
        streamed,     // the recorder copies out all that the AUX rings receive
        overwritten,  // perf's snapshot mode: the recorder copies only the newest trace
    };
    enum class Start : uint8_t {
        on_exec,  // the recorder launched the workload, and so went on until the workload exited
        at_once,
    };

    Scope scope = Scope::tasks;
    Rings rings = Rings::streamed;
    Start start = Start::at_once;
    bool pauses = false;  // the recorder paused the workload whenever it copied the rings

    bool is_cpu_wide() const { return scope == Scope::cpus; }
    bool has_switches() const { return scope == Scope::tasks_with_switches; }
    bool is_snapshot() const { return rings == Rings::overwritten; }
};

}  // namespace cstrace::tracefile
