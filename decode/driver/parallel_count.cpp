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
        : cutter_(trace,
                  {.resolves_speculation = resolves_speculation(options.engine), .on_progress = options.on_progress}) {}

    bool next(Batch& batch) {
        const std::lock_guard lock(mutex_);
        return cutter_.next(batch);
    }
    const ByteAccount& account() const { return cutter_.account(); }

private:
    std::mutex mutex_;
    PieceCutter cutter_;
};

// Jobs share nothing that they write to, so each finds the blocks for itself.
struct Job {
    Job(const TracedSystem& system, const DecodeOptions& options)
        : worker(system, counter, options.all_processes, &counter) {}

    void run(SharedCutter& cutter, Engine engine) {
        MappingResolver resolver(worker.system);
        for (Batch batch; cutter.next(batch);) {
            for (const Gap& gap : batch.gaps_before) worker.add_gap(gap);
            for (const Gap& gap : batch.gaps_after) worker.add_gap(gap);
            for (const Piece& piece : batch.pieces()) {
                PieceDecoder(worker, piece, resolver.resolve(piece), engine).finish();
            }
            if (worker.blocks.are_mostly_copies()) {
                worker.flush_cache();
                counter.detach_from_blocks();
                worker.clear_blocks();
            }
        }
        worker.flush_cache();
    }

    Counter counter;
    WorkerState worker;
};

}  // namespace

Profile count_in_parallel(const TracedSystem& system, const DecodeOptions& options, Outcome& outcome) {
    const uint64_t worth_having = 1 + total_bytes(system.trace()) / PieceCutter::usual_window;
    SharedCutter cutter(system.trace(), options);
    std::deque<Job> jobs;
    while (jobs.size() < std::clamp<uint64_t>(options.jobs, 1, worth_having)) jobs.emplace_back(system, options);
    {
        std::vector<std::future<void>> others;
        for (size_t i = 1; i < jobs.size(); ++i) {
            others.push_back(std::async(std::launch::async, [&, i] { jobs[i].run(cutter, options.engine); }));
        }
        jobs.front().run(cutter, options.engine);
        for (std::future<void>& other : others) other.get();
    }

    outcome = {cutter.account()};
    for (const Gap& gap : system.losses()) ++outcome.gaps[gap];
    std::vector<const Counter*> counters;
    for (const Job& job : jobs) {
        counters.push_back(&job.counter);
        outcome.account += job.worker.account;
        for (const auto& [gap, count] : job.worker.gaps) outcome.gaps[gap] += count;
    }
    Profile profile = make_profile(system.trace(), counters);
    profile.gaps = outcome.gaps;
    return profile;
}

}  // namespace cstrace::decode
