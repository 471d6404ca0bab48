#include "decode/driver/verify.h"

#include <algorithm>
#include <set>

#include "decode/count/make_profile.h"
#include "decode/driver/parallel_count.h"
#include "decode/driver/piece_decoder.h"
#include "decode/memory/mapping_resolver.h"

namespace cstrace::decode {
namespace {

struct Event {
    std::string_view kind;
    uint64_t address = 0;
    uint64_t detail = 0;
    const Binary* binary = nullptr;
    Context context;

    bool operator==(const Event&) const = default;
};

// Keeps one piece's events, and counts all. Times are left out, as OpenCSD drops some at the end of a trace.
class Transcript final : public PathListener {
public:
    void on_context(const Context& context) override { counter.on_context(context_ = context); }
    void on_run(const Block& block, bool taken) override {
        add(taken ? "a run that ends in a taken branch" : "a run", block.start, block.size);
        counter.on_run(block, taken);
    }
    void on_target(const Block& from, const Location& to) override {
        add("a branch target", to, from.last_address());
        counter.on_target(from, to);
    }
    void on_exception(const Exception& exception) override {
        add("an exception", exception.preferred_return, exception.number);
    }
    void on_cycles(uint32_t elapsed, const Block* last_run) override { counter.on_cycles(elapsed, last_run); }
    void on_gap(const Gap& gap) override { events.push_back({tracefile::name_of(gap.cause)}); }

    std::vector<Event> events;
    Counter counter;

private:
    void add(std::string_view kind, const Location& where, uint64_t detail) {
        events.push_back({kind, where.runtime_address(), detail, where.binary, context_});
    }

    Context context_;
};

std::string describe(const std::vector<Event>& events, size_t index) {
    if (index == events.size()) return "nothing more";
    const Event& event = events[index];
    if (event.context.thread == nullptr) return fmt::format("a gap ({})", event.kind);
    return fmt::format("{} at {:#x} ({:#x}) in thread {}", event.kind, event.address, event.detail,
                       event.context.thread->tid);
}

}  // namespace

std::vector<std::string> compare_engines(const TracedSystem& system, const DecodeOptions& options) {
    Transcript reference;
    Transcript tuned;
    WorkerState reference_worker(system, reference, options.all_processes);
    WorkerState tuned_worker(system, tuned, options.all_processes);
    MappingResolver resolver(system);
    PieceCutter cutter(system.trace(), {.on_progress = options.on_progress});
    std::set<std::string> unchecked;
    for (Batch batch; cutter.next(batch);) {
        for (const Piece& piece : batch.pieces()) {
            const std::vector<SpaceChoice> choices = resolver.resolve(piece);
            reference.events.clear();
            tuned.events.clear();
            const bool has_return_stack = BlockEngine::can_decode(*piece.unit) && !traces_every_target(*piece.unit);
            if (has_return_stack) {
                unchecked.insert(
                    fmt::format("--verify could not check the path in {}: it uses the return stack, which OpenCSD does "
                                "not follow reliably",
                                piece.unit->sink));
            } else if (piece.resolved) {
                unchecked.insert(
                    fmt::format("--verify checked the path in {}, but not how its speculation was resolved: both "
                                "engines were given the result",
                                piece.unit->sink));
            }
            PieceDecoder(reference_worker, piece, choices, has_return_stack ? Engine::block : Engine::opencsd).finish();
            PieceDecoder(tuned_worker, piece, choices, Engine::block).finish();
            if (reference.events == tuned.events) continue;
            const size_t index = std::ranges::mismatch(reference.events, tuned.events).in1 - reference.events.begin();
            throw CheckFailed(fmt::format(
                "the engines disagree in fragment {}, trace ID {:#04x}, {} events after byte {}:\nOpenCSD has {}\n"
                "the block engine has {}\nUse --engine opencsd, and please report this trace.",
                piece.fragment, system.trace().sources[piece.source].trace_id, index, piece.origin + piece.start.offset,
                describe(reference.events, index), describe(tuned.events, index)));
        }
    }

    // Counting takes short cuts that walking does not, so it is checked as well.
    DecodeOptions counting = options;
    counting.engine = Engine::block;
    Outcome outcome;
    Profile counted = count_in_parallel(system, counting, outcome);
    counted.gaps.clear();
    const Counter* const counter = &reference.counter;
    if (counted != make_profile(system.trace(), {&counter, 1})) {
        throw CheckFailed(
            "the engines agree on the path but not on its counts. Use --engine opencsd, and please report this trace.");
    }
    return {unchecked.begin(), unchecked.end()};
}

}  // namespace cstrace::decode
