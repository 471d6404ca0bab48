#include "decode/driver/parallel_count.h"

#include <algorithm>
#include <deque>
#include <future>
#include <mutex>

#include "decode/count/make_profile.h"
#include "decode/driver/piece_decoder.h"
#include "decode/memory/mapping_resolver.h"

namespace cstrace::decode {
namespace {

// Cutting is about twenty times as fast as decoding, so jobs simply take turns at it.
class SharedCutter {
public:
    SharedCutter(const tracefile::Trace& trace, const DecodeOptions& options)
        : cutter_(trace, PieceCutter::usual_window, false, options.on_progress) {}

    bool next(Batch& batch) {
        const std::lock_guard lock(mutex_);
        return cutter_.next(batch);
    }
    const Funnel& funnel() const { return cutter_.funnel(); }

private:
    std::mutex mutex_;
    PieceCutter cutter_;
};

// Jobs share nothing that they write to, so each finds the blocks for itself.
struct Job {
    Job(const Machine& machine, const DecodeOptions& options) : workspace(machine, counter, options.all_processes) {}

    void run(SharedCutter& cutter, Engine engine) {
        StepMemo memo(counter);
        Settler settler(workspace.machine);
        for (Batch batch; cutter.next(batch);) {
            for (const Gap& gap : batch.gaps_before) workspace.add_gap(gap);
            for (const Gap& gap : batch.gaps_after) workspace.add_gap(gap);
            for (const Piece& piece : batch.pieces()) {
                PieceDecoder(workspace, piece, settler.settle(piece), engine, &memo).finish();
            }
        }
        memo.flush();
    }

    Counter counter;
    Workspace workspace;
};

}  // namespace

Profile count_in_parallel(const Machine& machine, const DecodeOptions& options, Outcome& outcome) {
    const uint64_t worth_having = 1 + total_bytes(machine.trace()) / PieceCutter::usual_window;
    SharedCutter cutter(machine.trace(), options);
    std::deque<Job> jobs;
    while (jobs.size() < std::clamp<uint64_t>(options.jobs, 1, worth_having)) jobs.emplace_back(machine, options);
    {
        std::vector<std::future<void>> others;
        for (size_t i = 1; i < jobs.size(); ++i) {
            others.push_back(std::async(std::launch::async, [&, i] { jobs[i].run(cutter, options.engine); }));
        }
        jobs.front().run(cutter, options.engine);
        for (std::future<void>& other : others) other.get();
    }

    outcome = {cutter.funnel()};
    for (const Gap& gap : machine.losses()) ++outcome.gaps[gap];
    std::vector<const Counter*> counters;
    for (const Job& job : jobs) {
        counters.push_back(&job.counter);
        outcome.funnel += job.workspace.funnel;
        for (const auto& [gap, count] : job.workspace.gaps) outcome.gaps[gap] += count;
    }
    Profile profile = make_profile(machine.trace(), counters);
    profile.gaps = outcome.gaps;
    return profile;
}

}  // namespace cstrace::decode
