#include "analysis/calls/stack_tracker.h"

#include <array>
#include <utility>

namespace cstrace::analysis {

void StackTracker::on_context(const decode::Context& context) {
    auto found = strands_.find(strand_of(context));
    if (found == strands_.end()) {
        found = strands_.emplace(strand_of(context), Strand{{functions_, make_listener_(context)}}).first;
    }
    strand_ = &found->second;
    if (early_gap_ && shown_) strand_->stack.on_gap(*early_gap_);
    early_gap_.reset();
}

void StackTracker::on_run(const decode::Block& block, bool taken) {
    StackTracker::on_runs(std::array{decode::Run{&block, nullptr, taken}});
}

// A branch's target matters only where no run follows it, so those here are passed over.
void StackTracker::on_runs(std::span<const decode::Run> runs) {
    CallStack& stack = strand_->stack;
    if (std::exchange(strand_->shown, shown_) != shown_) stack.listener().on_shown(shown_, stack.clock());
    for (const decode::Run& run : runs) {
        const decode::Block& block = *run.block;
        const Stretch& first =
            stretches_.get(block, [this, &block] { return stretch_of(block.start, block.instructions, block.isa); });
        stack.advance(first.place, first.instructions);
        for (uint32_t next = first.next; next != 0; next = later_stretches_[next - 1].next) {
            stack.advance(later_stretches_[next - 1].place, later_stretches_[next - 1].instructions);
        }
        stack.end_run(block, run.taken);
    }
}

void StackTracker::on_target(const decode::Block& /*from*/, const decode::Location& to) {
    strand_->stack.on_target(to);
}

void StackTracker::on_exception(const decode::Exception& exception) {
    if (strand_ != nullptr) strand_->stack.on_exception(exception);
}

void StackTracker::on_restart() {
    if (strand_ != nullptr) strand_->stack.on_restart();
}

void StackTracker::on_timestamp(uint64_t ticks) {
    if (strand_ != nullptr) strand_->stack.listener().on_timestamp(ticks, strand_->stack.clock());
}

void StackTracker::on_gap(const decode::Gap& gap) {
    if (strand_ == nullptr) {
        if (!early_gap_) early_gap_ = gap;
    } else if (concerns_one_strand(gap)) {
        strand_->stack.on_gap(gap);
    } else {
        for (auto& [key, strand] : strands_) strand.stack.on_gap(gap);
    }
}

void StackTracker::finish() {
    for (auto& [key, strand] : strands_) strand.stack.leave_all();
}

StackTracker::Stretch StackTracker::stretch_of(const decode::Location& start, uint32_t instructions, disasm::Isa isa) {
    const disasm::Symbol* symbol = start.binary->image->symbol_at(start.address);
    Stretch stretch{functions_.place_of(start), instructions};
    if (symbol == nullptr || isa == disasm::Isa::t32) return stretch;
    const uint64_t inside = (symbol->address + symbol->size - start.address + 3) / 4;
    if (inside >= instructions) return stretch;

    stretch.instructions = inside;
    const decode::Location rest{start.binary, start.address + 4 * inside, start.bias};
    later_stretches_.push_back(stretch_of(rest, instructions - inside, isa));
    stretch.next = later_stretches_.size();
    return stretch;
}

}  // namespace cstrace::analysis
