#include "analysis/diff/segments.h"

#include <optional>
#include <utility>

#include "analysis/path/block_cache.h"
#include "base/text.h"

namespace cstrace::analysis {
namespace {

class SegmentMaker final : public decode::PathListener {
public:
    SegmentMaker(const BinaryFilter& binary,
                 const std::function<SegmentListener&(const decode::Context&)>& listener_for)
        : selects_(binary), listener_for_(listener_for) {}

    void on_context(const decode::Context& context) override {
        thread_ = &threads_[thread_key_of(context)];
        context_ = context;
        if (thread_->listener == nullptr) {
            thread_->listener = &listener_for_(context);
            if (shared_gap_) thread_->listener->on_gap(*shared_gap_);
        }
        // The handler's own return may lie in code of which there is no copy.
        const uint8_t previous_level = std::exchange(thread_->level, context.exception_level);
        if (previous_level != 0 && context.exception_level == 0) thread_->handlers = 0;
    }

    void on_run(const decode::Block& block, bool taken) override {
        ThreadState& thread = *thread_;
        context_.executed += block.instructions;
        const uint64_t start = block.start.runtime_address();
        if (std::exchange(thread.interrupted, false) && start != thread.resume) ++thread.handlers;
        if (thread.handlers > 0) {
            if (taken && block.last.flow == disasm::Flow::exception_return) --thread.handlers;
            return;
        }
        const Facts& facts = facts_.get(block, [&] { return facts_of(*block.start.binary); });
        // A system call that starts again runs its instruction twice.
        if (thread.open && start != thread.next && start != thread.next - 4) close(thread, Segment::End::diverted);
        if (!facts.selected) return;

        Segment& segment = thread.segment;
        if (!std::exchange(thread.open, true)) {
            segment.first = block.start;
            segment.first_key = facts.key + block.start.address;
        }
        segment.last = {block.start.binary, block.last_address(), block.start.bias};
        segment.last_key = facts.key + block.last_address();
        segment.number = context_.executed;
        thread.next = start + block.size;
        if (block.last.is_branch()) close(thread, taken ? Segment::End::taken : Segment::End::not_taken);
    }

    void on_exception(const decode::Exception& exception) override {
        if (thread_ == nullptr || (exception.kind == etm::ExceptionKind::system_call && thread_->handlers == 0)) return;
        thread_->interrupted = true;
        thread_->resume = exception.preferred_return.runtime_address();
    }

    void on_trace_on() override {
        if (thread_ != nullptr) thread_->interrupted = false;  // the handler was not traced
    }

    void on_gap(const decode::Gap& gap) override {
        if (thread_ == nullptr || !concerns_one_thread(gap)) {
            if (!shared_gap_) shared_gap_ = gap;
            for (auto& [key, thread] : threads_) {
                thread.listener->on_gap(gap);
                thread.handlers = 0;
            }
        } else if (!thread_->interrupted && thread_->handlers == 0) {
            const bool left_out = gap.cause == decode::GapCause::missing_code && selects_ && !selects_(gap.detail);
            if (!left_out) thread_->listener->on_gap(gap);
        }
    }

    void finish() {
        for (auto& [key, thread] : threads_) {
            if (thread.open) close(thread, Segment::End::finished);
        }
    }

private:
    struct Facts {
        uint64_t key = 0;
        bool selected = false;
    };
    struct ThreadState {
        SegmentListener* listener = nullptr;
        Segment segment;
        bool open = false;  // `segment` has begun
        uint64_t next = 0;  // the address that would continue `segment`
        bool interrupted = false;
        uint64_t resume = 0;
        uint32_t handlers = 0;  // interrupt and fault handlers that have not returned
        uint8_t level = 0;
    };

    Facts facts_of(const decode::Binary& binary) const {
        const std::string_view identity = binary.build_id.empty() ? file_name(binary.path) : binary.build_id;
        return {std::hash<std::string_view>()(identity), !selects_ || selects_(binary.path)};
    }

    static void close(ThreadState& thread, Segment::End end) {
        thread.segment.end = end;
        thread.listener->on_segment(thread.segment);
        thread.open = false;
    }

    const BinaryFilter& selects_;
    const std::function<SegmentListener&(const decode::Context&)>& listener_for_;
    PerThread<ThreadState> threads_;
    ThreadState* thread_ = nullptr;
    decode::Context context_;
    std::optional<decode::Gap> shared_gap_;  // lost bytes may have held the start of a thread that is yet to appear
    BlockCache<Facts> facts_;
};

}  // namespace

void walk_segments(const Walk& walk, const BinaryFilter& binary,
                   const std::function<SegmentListener&(const decode::Context&)>& listener_for) {
    SegmentMaker maker(binary, listener_for);
    walk(maker);
    maker.finish();
}

}  // namespace cstrace::analysis
