// Dates the changes of one thread's call stack.
//
// Timestamps are sparse, so changes wait in a queue for the next one, and the time between two is spread evenly over
// the instructions between them. If the thread stopped in between, its instructions get no more than the usual pace
// allows, and the rest is a wait. A wait therefore never counts as running time.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>
#include <vector>

#include "analysis/calls/call_stack.h"
#include "tracefile/trace.h"

namespace cstrace::analysis {

enum class TimeUnit : uint8_t { nanoseconds, ticks, instructions };

// What a thread has spent, since its start or between two moments.
struct Spent {
    uint64_t instructions = 0;
    uint64_t running = 0;
    uint64_t off_cpu = 0;  // or in code that was not traced, such as the kernel
    uint64_t paused = 0;   // by the recorder

    uint64_t elapsed() const { return running + off_cpu + paused; }
    friend Spent operator+(const Spent& a, const Spent& b) {
        return {a.instructions + b.instructions, a.running + b.running, a.off_cpu + b.off_cpu, a.paused + b.paused};
    }
    friend Spent operator-(const Spent& a, const Spent& b) {
        return {a.instructions - b.instructions, a.running - b.running, a.off_cpu - b.off_cpu, a.paused - b.paused};
    }
};

// A time in which a thread ran no traced code.
struct Wait {
    std::string_view cause;  // an exception's name, "context switch", "untraced code" or "gap"
    bool is_system_call = false;
    bool overlaps_pause = false;
    uint64_t length = 0;

    // A system call may have slept for far longer than the pause lasted.
    bool is_pause() const { return overlaps_pause && !is_system_call; }
};

// How well times are known. Both lengths are 0 if no two timestamps lie around traced code alone.
struct Resolution {
    TimeUnit unit = TimeUnit::instructions;
    uint64_t usual = 0;  // the time between the timestamps around an instruction, on average
    uint64_t coarsest = 0;
    bool emulated = false;

    bool has_time() const { return unit != TimeUnit::instructions; }
};

// What the timers of one walk learn together.
class Timing {
public:
    explicit Timing(const tracefile::Trace& trace) : trace_(trace) {}

    Resolution resolution() const;
    // Keeps the pace, so that a second walk can also date what comes before its first timestamps.
    void rewind() { latest_ = earliest_; }

private:
    friend class StackTimer;

    uint64_t read(uint64_t ticks);
    void learn(uint64_t instructions, uint64_t time, bool has_wait);
    uint64_t at_usual_pace(uint64_t instructions) const;

    const tracefile::Trace& trace_;
    std::optional<uint64_t> earliest_, latest_;
    // Of the intervals with no wait.
    double instructions_ = 0;
    double time_ = 0;
    double weighted_time_ = 0;
    uint64_t longest_ = 0;
    double fastest_pace_ = 0;  // of the others, which is a bound
};

// As StackListener, but late.
class TimedStackListener {
public:
    virtual ~TimedStackListener() = default;
    // The time from which the thread's Spent counts.
    virtual void on_start(uint64_t /*time*/) {}
    virtual void on_enter(uint32_t /*function*/, Entry /*entry*/, const Spent& /*now*/) {}
    virtual void on_leave(const Spent& /*now*/) {}
    virtual void on_stack_lost() {}
    virtual void on_shown(bool /*shown*/, const Spent& /*now*/) {}
    virtual void on_wait(const Wait& /*wait*/, const Spent& /*before*/) {}
    virtual void on_gap(const decode::Gap& /*gap*/, const Spent& /*now*/) {}
};

class StackTimer final : public StackListener {
public:
    StackTimer(Timing& timing, TimedStackListener& listener)
        : timing_(timing), listener_(listener), time_(timing.latest_) {}

    void on_enter(uint32_t function, Entry entry, uint64_t clock) override {
        add({clock, function, Change::Kind::enter, entry});
    }
    void on_leave(uint64_t clock) override { add({clock, 0, Change::Kind::leave}); }
    void on_stack_lost(uint64_t clock) override { add({clock, 0, Change::Kind::stack_lost}); }
    void on_shown(bool shown, uint64_t clock) override {
        add({clock, 0, shown ? Change::Kind::show : Change::Kind::hide});
    }
    void on_gap(const decode::Gap& gap, uint64_t clock) override;
    void on_timestamp(uint64_t ticks, uint64_t clock) override;
    void on_exception(const decode::Exception& exception, uint64_t clock) override;
    void on_trace_on(uint64_t clock) override;
    void on_switch_in(bool after_pause, uint64_t clock) override;

    // Dates what came after the last timestamp.
    void finish();

private:
    struct Change {
        enum class Kind : uint8_t { enter, leave, stack_lost, show, hide, gap, wait };

        uint64_t clock = 0;
        uint32_t function = 0;
        Kind kind = Kind::enter;
        Entry entry = Entry::call;
    };

    void add(const Change& change) {
        if (!timing_.latest_) return pass_on(change, 0);
        enqueue(change);
    }
    void enqueue(const Change& change);
    void add_wait(Wait wait, uint64_t clock);
    void start(uint64_t time);
    void date_at_usual_pace();
    void date_until(uint64_t clock, uint64_t running, uint64_t waiting);
    void pass_on(const Change& change, uint64_t running);

    Timing& timing_;
    TimedStackListener& listener_;
    std::deque<Change> queue_;
    std::deque<decode::Gap> gaps_;  // one for each in `queue_`
    std::vector<Wait> waits_;       // likewise
    std::vector<Wait> held_waits_;  // dated, and not passed on yet
    Spent now_;                     // as of the last change that was passed on

    // Where the queue starts.
    uint64_t clock_ = 0;
    uint64_t running_ = 0;
    std::optional<uint64_t> time_;
    bool started_ = false;
    uint64_t guessed_ = 0;  // running time since the last timestamp

    Wait exception_;  // the last, if `exception_clock_` is the clock
    std::optional<uint64_t> exception_clock_;
};

}  // namespace cstrace::analysis
