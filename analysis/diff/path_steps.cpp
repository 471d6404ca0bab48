#include "analysis/diff/path_steps.h"

#include <optional>
#include <utility>

#include "analysis/path/block_cache.h"
#include "base/text.h"

namespace cstrace::analysis {
namespace {

class StepMaker final : public decode::PathSink {
public:
    StepMaker(const BinaryFilter& binary, const std::function<StepSink&(const decode::Context&)>& sink_for)
        : selects_(binary), sink_for_(sink_for) {}

    void on_context(const decode::Context& context) override {
        strand_ = &strands_[strand_of(context)];
        if (strand_->sink == nullptr) {
            strand_->sink = &sink_for_(context);
            if (shared_gap_) strand_->sink->on_gap(*shared_gap_);
        }
        // The handler's own return may lie in code of which there is no copy.
        const uint8_t previous_level = std::exchange(strand_->level, context.exception_level);
        if (previous_level != 0 && context.exception_level == 0) strand_->handlers = 0;
    }

    void on_run(const decode::Block& block, bool taken) override {
        Strand& strand = *strand_;
        strand.executed += block.instructions;
        const uint64_t start = block.start.runtime_address();
        if (std::exchange(strand.interrupted, false) && start != strand.resume) ++strand.handlers;
        if (strand.handlers > 0) {
            if (taken && block.last.flow == disasm::Flow::exception_return) --strand.handlers;
            return;
        }
        const Facts& facts = facts_.get(block, [&] { return facts_of(*block.start.binary); });
        // A system call that starts again runs its instruction twice.
        if (strand.open && start != strand.next && start != strand.next - 4) close(strand, Step::End::diverted);
        if (!facts.selected) return;

        Step& step = strand.step;
        if (!std::exchange(strand.open, true)) {
            step.first = block.start;
            step.first_key = facts.key + block.start.address;
        }
        step.last = {block.start.binary, block.last_address(), block.start.bias};
        step.last_key = facts.key + block.last_address();
        step.number = strand.executed;
        strand.next = start + block.size;
        if (block.last.is_branch()) close(strand, taken ? Step::End::taken : Step::End::not_taken);
    }

    void on_exception(const decode::Exception& exception) override {
        if (strand_ == nullptr || (exception.number == decode::Exception::call && strand_->handlers == 0)) return;
        strand_->interrupted = true;
        strand_->resume = exception.preferred_return.runtime_address();
    }

    void on_restart() override {
        if (strand_ != nullptr) strand_->interrupted = false;  // the handler was not traced
    }

    void on_gap(const decode::Gap& gap) override {
        if (strand_ == nullptr || !concerns_one_strand(gap)) {
            if (!shared_gap_) shared_gap_ = gap;
            for (auto& [key, strand] : strands_) {
                strand.sink->on_gap(gap);
                strand.handlers = 0;
            }
        } else if (!strand_->interrupted && strand_->handlers == 0) {
            const bool left_out = gap.cause == decode::GapCause::missing_code && selects_ && !selects_(gap.detail);
            if (!left_out) strand_->sink->on_gap(gap);
        }
    }

    void finish() {
        for (auto& [key, strand] : strands_) {
            if (strand.open) close(strand, Step::End::finished);
        }
    }

private:
    struct Facts {
        uint64_t key = 0;
        bool selected = false;
    };
    struct Strand {
        StepSink* sink = nullptr;
        Step step;
        bool open = false;  // `step` has begun
        uint64_t next = 0;  // the address that would continue it
        uint64_t executed = 0;
        bool interrupted = false;
        uint64_t resume = 0;
        uint32_t handlers = 0;  // how many are running
        uint8_t level = 0;
    };

    Facts facts_of(const decode::Binary& binary) const {
        const std::string_view identity = binary.build_id.empty() ? file_name(binary.path) : binary.build_id;
        return {std::hash<std::string_view>()(identity), !selects_ || selects_(binary.path)};
    }

    static void close(Strand& strand, Step::End end) {
        strand.step.end = end;
        strand.sink->on_step(strand.step);
        strand.open = false;
    }

    const BinaryFilter& selects_;
    const std::function<StepSink&(const decode::Context&)>& sink_for_;
    Strands<Strand> strands_;
    Strand* strand_ = nullptr;
    std::optional<decode::Gap> shared_gap_;  // it may have held the start of a strand that is yet to appear
    BlockCache<Facts> facts_;
};

}  // namespace

void walk_steps(const Walk& walk, const BinaryFilter& binary,
                const std::function<StepSink&(const decode::Context&)>& sink_for) {
    StepMaker maker(binary, sink_for);
    walk(maker);
    maker.finish();
}

}  // namespace cstrace::analysis
