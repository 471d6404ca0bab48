#include "decode/path_reader.h"

#include <algorithm>
#include <deque>
#include <set>

#include "decode/driver/numbering.h"
#include "decode/driver/sink_order.h"
#include "decode/driver/turn_queue.h"

namespace cstrace::decode {
namespace {

// Larger than sinks usually are, because the order of sources is known only within one window.
constexpr size_t ordering_window = 16 << 20;
constexpr size_t most_stretches = 1024;

// The fragments of different sinks overlap in time, unless each is one thread's from its start to its stop. Only
// timestamps can then order them.
bool sinks_overlap(const tracefile::Trace& trace) {
    return std::ranges::any_of(trace.fragments, [](const auto& each) { return !each.tid && !each.data.empty(); }) &&
           std::ranges::any_of(trace.fragments,
                               [&](const auto& each) { return each.route != trace.fragments[0].route; });
}

bool has_timestamps(const tracefile::Source& source) {
    return is_etmv4_family(source.protocol) && (source.registers.config & etm::config::timestamps) != 0;
}

PieceCutter::Options cutting_for(std::span<const tracefile::Route> routes, Engine engine) {
    const bool shared = std::ranges::any_of(routes, [](const auto& route) { return route.sources.size() > 1; });
    return {.window = shared ? ordering_window : PieceCutter::usual_window,
            .keeps_marks = shared,
            .resolves_speculation = resolves_speculation(engine)};
}

}  // namespace

struct PathReader::State {
    State(const TracedSystem& system, const DecodeOptions& options, PathIndex& index);

    void add_queues(const DecodeOptions& options);
    void begin_stretch();
    void take_turn();
    void advance(size_t queue);
    void catch_up(TurnQueue& queue);
    Outcome outcome_so_far() const;

    const tracefile::Trace& trace;
    const uint64_t total;  // bytes
    ProgressCallback on_progress;
    PathIndex& index;
    Numbering numbering;
    WorkerState worker;
    MappingResolver resolver;
    SinkOrder sink_order;
    std::deque<TurnQueue> queues;
    BatchJobs jobs;

    std::set<std::pair<uint64_t, size_t>> waiting;  // each queue, by the time of its next turn
    std::vector<size_t> to_advance;                 // put off, in case no more is wanted
    uint64_t done = 0;                              // bytes
    size_t stretch = 0;
    bool is_inside_stretch = false;
    bool has_sought = false;
    std::vector<TurnPlace> start;  // of the stretch
};

PathReader::State::State(const TracedSystem& system, const DecodeOptions& options, PathIndex& index)
    : trace(system.trace()),
      total(total_bytes(trace)),
      on_progress(options.on_progress),
      index(index),
      numbering([this](ThreadKey thread) { return this->index.executed_before(stretch, thread); }),
      worker(system, numbering, options.all_processes),
      resolver(system),
      jobs(worker, options) {
    add_queues(options);
    for (size_t queue = 0; queue < queues.size(); ++queue) to_advance.push_back(queue);
}

void PathReader::State::add_queues(const DecodeOptions& options) {
    TurnQueue::Options queueing{.engine = options.engine,
                                .bytes_between_saves = std::max(options.shortest_stretch, total / most_stretches),
                                .bytes_ahead = 2 * (jobs.size() + 1) * PieceCutter::usual_window};
    const bool overlap = sinks_overlap(trace);
    if (overlap && std::ranges::all_of(trace.sources, has_timestamps)) {
        queueing.bytes_ahead /= trace.routes.size();
        for (size_t route = 0; route < trace.routes.size(); ++route) {
            queueing.cutting = cutting_for({&trace.routes[route], 1}, options.engine);
            queueing.cutting.only_route = route;
            queues.emplace_back(worker, resolver, jobs, queueing);
        }
        return;
    }
    queueing.cutting = cutting_for(trace.routes, options.engine);
    const TurnQueue& queue = queues.emplace_back(worker, resolver, jobs, queueing);
    if (!overlap) return;
    numbering.on_each_context = [this, &queue](const Context& context) {
        sink_order.add(*context.thread, trace.fragments[queue.fragment()]);
    };
}

void PathReader::State::advance(size_t queue) {
    const uint64_t before = queues[queue].account().bytes;
    if (queues[queue].advance()) waiting.emplace(queues[queue].place().time, queue);
    const uint64_t more = queues[queue].account().bytes - before;
    if (on_progress && more != 0 && !has_sought) on_progress(done, total);
    done += more;
}

void PathReader::State::begin_stretch() {
    is_inside_stretch = true;
    start.clear();
    for (const TurnQueue& queue : queues) start.push_back(queue.place());
    if (stretch != 0) return;
    for (const Gap& gap : worker.system.losses()) worker.add_gap(gap);
}

void PathReader::State::take_turn() {
    const size_t queue = waiting.extract(waiting.begin()).value().second;
    if (queues[queue].is_behind()) catch_up(queues[queue]);
    queues[queue].take_turn();
    to_advance.push_back(queue);
}

// The turns before the one that was sought are decoded for the engines' sake alone.
void PathReader::State::catch_up(TurnQueue& queue) {
    PathListener nobody;
    Numbering in_use = std::exchange(numbering, Numbering([](ThreadKey) { return uint64_t{0}; }));
    numbering.send_to(nobody);
    queue.catch_up();
    numbering = std::move(in_use);
}

Outcome PathReader::State::outcome_so_far() const {
    Outcome outcome{worker.account, worker.gaps, sink_order.unordered_threads()};
    for (const TurnQueue& queue : queues) outcome.account += queue.account();
    return outcome;
}

PathReader::PathReader(const TracedSystem& system, const DecodeOptions& options, PathIndex& index)
    : state_(std::make_unique<State>(system, options, index)) {}

PathReader::~PathReader() = default;

// A stretch ends before the next turn at which a queue's state was saved. Even an empty trace has one, for its losses.
bool PathReader::read(PathListener& listener) {
    State& state = *state_;
    state.numbering.send_to(listener);
    const auto advance = [&state] {
        for (const size_t queue : state.to_advance) state.advance(queue);
        state.to_advance.clear();
    };
    if (!state.is_inside_stretch) {
        advance();
        if (state.waiting.empty() && state.stretch != 0) return false;
        state.begin_stretch();
        if (!state.waiting.empty()) state.take_turn();
    }
    for (;;) {
        if (!listener.wants_more()) return true;
        advance();
        if (state.waiting.empty() || state.queues[state.waiting.begin()->second].is_at_saved_state()) break;
        state.take_turn();
    }
    std::vector<ThreadProgress> threads = state.numbering.take_progress();
    if (state.stretch++ == state.index.size()) state.index.add({state.start, std::move(threads)});
    state.is_inside_stretch = false;
    if (state.waiting.empty() && !state.has_sought && !state.index.outcome())
        state.index.finish(state.outcome_so_far());
    return true;
}

size_t PathReader::stretch() const { return state_->stretch; }

void PathReader::seek(size_t stretch) {
    State& state = *state_;
    const bool is_there = stretch == state.stretch && !state.is_inside_stretch;
    state.numbering.restart();
    if (is_there) return;
    state.stretch = stretch;
    state.is_inside_stretch = false;
    state.has_sought = true;
    state.waiting.clear();
    state.to_advance.clear();
    for (size_t queue = 0; queue < state.queues.size(); ++queue) {
        const TurnPlace& place = state.index[stretch].start[queue];
        state.queues[queue].seek(place);
        if (place.cutter) state.waiting.emplace(place.time, queue);
    }
}

const PathIndex& PathReader::index() const { return state_->index; }

std::span<const RunGroup> PathReader::groups() const { return state_->worker.groups.all(); }

Outcome PathReader::outcome() const {
    const std::optional<Outcome>& whole = state_->index.outcome();
    return whole ? *whole : state_->outcome_so_far();
}

}  // namespace cstrace::decode
