#include "analysis/calls/stack_timer.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace cstrace::analysis {

Resolution Timing::resolution() const {
    if (time_ == 0 && fastest_pace_ == 0) return {};
    return {trace_.clock ? TimeUnit::nanoseconds : TimeUnit::ticks,
            time_ == 0 ? 0 : static_cast<uint64_t>(std::ceil(weighted_time_ / instructions_)),
            time_ == 0 ? 0 : longest_, trace_.origin.emulated};
}

uint64_t Timing::read(uint64_t ticks) {
    // Sums of times must not overflow, whatever a damaged trace says.
    const uint64_t time = std::min(trace_.clock ? trace_.clock->nanoseconds(ticks) : ticks, uint64_t{1} << 63);
    earliest_ = std::min(earliest_.value_or(time), time);
    latest_ = time;
    return time;
}

void Timing::learn(uint64_t instructions, uint64_t time, bool has_wait) {
    const auto count = static_cast<double>(instructions), length = static_cast<double>(time);
    if (has_wait) {
        if (fastest_pace_ == 0 || length / count < fastest_pace_) fastest_pace_ = length / count;
        return;
    }
    instructions_ += count;
    time_ += length;
    weighted_time_ += count * length;
    longest_ = std::max(longest_, time);
}

uint64_t Timing::at_usual_pace(uint64_t instructions) const {
    constexpr double longest = 1e18;
    const double pace = time_ != 0 ? time_ / instructions_ : fastest_pace_;
    return static_cast<uint64_t>(std::min(pace * static_cast<double>(instructions), longest));
}

void StackTimer::on_gap(const decode::Gap& gap, uint64_t clock) {
    if (!timing_.latest_) return listener_.on_gap(gap, {clock});
    gaps_.push_back(gap);
    enqueue({clock, 0, Change::Kind::gap});
    add_wait({"gap"}, clock);
}

void StackTimer::on_timestamp(uint64_t ticks, uint64_t clock) {
    if (ticks == 0) return;  // the counter is not running
    if (!timing_.latest_) clock_ = clock;
    const uint64_t time = timing_.read(ticks);
    const uint64_t instructions = clock - clock_;
    if (!started_) {
        const uint64_t running = std::min(time, timing_.at_usual_pace(instructions));
        start(time - running);
        return date_until(clock, running, 0);
    }
    // A counter can tick more rarely than timestamps come. And the time that passes while the clock stands still
    // belongs to the instructions that follow, unless the thread turns out to have stopped.
    if (time <= *time_ || (instructions == 0 && waits_.empty())) return;
    const uint64_t length = time - *time_;
    if (instructions != 0) timing_.learn(instructions, length, !waits_.empty());
    const uint64_t running = waits_.empty() ? length : std::min(length, timing_.at_usual_pace(instructions));
    timing_.longest_ = std::max(timing_.longest_, std::exchange(guessed_, 0) + running);
    date_until(clock, running, length - running);
}

void StackTimer::on_exception(const decode::Exception& exception, uint64_t clock) {
    exception_ = {exception.name, exception.kind == etm::ExceptionKind::system_call};
    exception_clock_ = clock;
}

void StackTimer::on_trace_on(uint64_t clock) {
    const bool after_exception = exception_clock_ == clock;
    Wait wait = after_exception ? exception_ : Wait{"untraced code"};
    // The emulator has no interrupts. It stops a thread only to hand its trace over, or to give it a signal.
    wait.overlaps_pause = timing_.trace_.origin.emulated && (!after_exception || wait.cause == "IRQ");
    add_wait(wait, clock);
}

void StackTimer::on_switch_in(bool after_pause, uint64_t clock) {
    Wait wait = exception_clock_ == clock ? exception_ : Wait{"context switch"};
    wait.overlaps_pause = after_pause;
    add_wait(wait, clock);
}

void StackTimer::finish() {
    if (!queue_.empty()) date_at_usual_pace();
}

void StackTimer::enqueue(const Change& change) {
    constexpr size_t longest_queue = 1 << 16;
    if (queue_.size() == longest_queue) [[unlikely]] {
        // Only the next timestamp can tell how long a wait was, so one stays open.
        const std::optional<Wait> open = waits_.empty() ? std::nullopt : std::optional(waits_.back());
        date_at_usual_pace();
        if (open) {
            waits_.push_back(*open);
            queue_.push_back({clock_, 0, Change::Kind::wait});
        }
    }
    queue_.push_back(change);
}

void StackTimer::add_wait(Wait wait, uint64_t clock) {
    if (!started_) return;
    if (!queue_.empty() && queue_.back().kind == Change::Kind::wait && queue_.back().clock == clock) {
        waits_.back().overlaps_pause |= wait.overlaps_pause;
        return;
    }
    enqueue({clock, 0, Change::Kind::wait});
    waits_.push_back(wait);
}

void StackTimer::start(uint64_t time) {
    started_ = true;
    time_ = time;
    listener_.on_start(time);
}

// A thread with no timestamp yet starts at the last one of any other.
void StackTimer::date_at_usual_pace() {
    if (!started_) start(time_.value_or(timing_.earliest_.value_or(0)));
    const uint64_t running = timing_.at_usual_pace(queue_.back().clock - clock_);
    guessed_ += running;
    timing_.longest_ = std::max(timing_.longest_, guessed_);
    date_until(queue_.back().clock, running, 0);
}

void StackTimer::date_until(uint64_t clock, uint64_t running, uint64_t waiting) {
    *time_ += running + waiting;
    const double pace = static_cast<double>(running) / static_cast<double>(std::max<uint64_t>(clock - clock_, 1));
    size_t waits_done = 0;
    for (const Change& change : queue_) {
        const auto share = static_cast<uint64_t>(std::round(pace * static_cast<double>(change.clock - clock_)));
        pass_on(change, running_ + std::min(share, running));
        if (change.kind != Change::Kind::wait) continue;
        Wait& wait = waits_[waits_done];
        wait.length = waiting / (waits_.size() - waits_done++);
        waiting -= wait.length;
        if (wait.length != 0) held_waits_.push_back(wait);
    }
    queue_.clear();
    waits_.clear();
    clock_ = clock;
    running_ += running;
}

void StackTimer::pass_on(const Change& change, uint64_t running) {
    using enum Change::Kind;
    // A return out of the traced code shows only when tracing starts again, but it came before that wait.
    const bool ends_frame = change.kind == leave || change.kind == stack_lost;
    if (!held_waits_.empty() && (!ends_frame || change.clock != now_.instructions)) {
        for (const Wait& held : std::exchange(held_waits_, {})) {
            listener_.on_wait(held, now_);
            (held.is_pause() ? now_.paused : now_.off_cpu) += held.length;
        }
    }
    now_.instructions = change.clock;
    now_.running = running;
    switch (change.kind) {
    case enter: listener_.on_enter(change.function, change.entry, now_); break;
    case leave: listener_.on_leave(now_); break;
    case stack_lost: listener_.on_stack_lost(); break;
    case show:
    case hide: listener_.on_shown(change.kind == show, now_); break;
    case gap:
        listener_.on_gap(gaps_.front(), now_);
        gaps_.pop_front();
        break;
    case wait: break;
    }
}

}  // namespace cstrace::analysis
