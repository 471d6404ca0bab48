#include "cstrace/cursor.h"

#include <fmt/format.h>

#include "api/cursor_state.h"

namespace cstrace {

const analysis::Cursor& Cursor::State::at(uint64_t wanted) {
    if (!decoded) decoded.emplace(*index, indexed);
    decoded->seek(wanted);
    return *decoded;
}

uint64_t Cursor::State::time_at(uint64_t wanted) {
    const std::optional<uint64_t> ticks = at(wanted).time();
    return ticks ? api::public_time(trace, *ticks) : 0;
}

Cursor::Cursor(std::unique_ptr<State> state) : state_(std::move(state)) {}
Cursor::Cursor(Cursor&& other) noexcept = default;
Cursor& Cursor::operator=(Cursor&& other) noexcept = default;
Cursor::~Cursor() = default;

const Thread& Cursor::thread() const { return state_->thread; }

Position Cursor::position() const {
    const analysis::Cursor& cursor = state_->at(state_->number);
    const decode::Location location = cursor.location();
    return {.number = state_->number,
            .time = state_->time_at(state_->number),
            .binary = state_->binaries.of(location.binary),
            .address = location.address,
            .cpu = state_->trace.sources[cursor.source()].cpu.value_or(-1),
            .after_exception = cursor.follows_exception(),
            .after_gap = cursor.gap_before() != nullptr};
}

std::vector<Frame> Cursor::stack() const {
    std::vector<Frame> frames;
    for (const analysis::StackFrame& frame : state_->at(state_->number).stack()) {
        frames.push_back({state_->binaries.of(frame.location.binary), frame.location.address,
                          frame.kind == analysis::StackFrame::Kind::caller});
    }
    return frames;
}

void Cursor::seek(uint64_t number) {
    if (number == 0 || number > thread().instructions) {
        throw std::out_of_range(fmt::format("there is no instruction {}: this thread's are numbered 1 to {}", number,
                                            thread().instructions));
    }
    state_->number = number;
}

// The index searches by ticks, and a clock's rate cannot be undone exactly.
bool Cursor::seek_time(uint64_t time) {
    uint64_t low = 1;
    uint64_t high = thread().instructions;
    if (state_->time_at(high) < time) return false;
    while (low < high) {
        const uint64_t middle = low + (high - low) / 2;
        if (state_->time_at(middle) >= time) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    state_->number = low;
    return true;
}

bool Cursor::step(int64_t instructions) {
    const uint64_t number = state_->number + instructions;  // a step back past 0 wraps to beyond any thread's end
    if (number == 0 || number > thread().instructions) return false;
    state_->number = number;
    return true;
}

}  // namespace cstrace
