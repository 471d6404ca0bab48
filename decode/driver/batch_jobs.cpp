#include "decode/driver/batch_jobs.h"

#include <algorithm>

namespace cstrace::decode {
namespace {

// The thread that takes the events is one of the user's jobs. With OpenCSD it mostly waits, so it is not counted. A few
// block engines outrun any consumer, and each more would only find the same blocks again.
size_t decoding_jobs(const DecodeOptions& options) {
    constexpr size_t enough_block_engines = 3, enough_opencsd_engines = 32;
    if (options.jobs < 2) return 0;
    return options.engine == Engine::block ? std::min<size_t>(options.jobs - 1, enough_block_engines)
                                           : std::min<size_t>(options.jobs, enough_opencsd_engines);
}

}  // namespace

BatchJobs::Job::Job(const WorkerState& like, size_t index)
    : index(index), worker(like.system, logger, like.all_processes), resolver(like.system) {}

void BatchJobs::Job::decode(const Batch& batch, Engine engine, bool needs_times, LoggedBatch& result) {
    result.job = index;
    result.turns = find_turns(batch, needs_times);
    logger.start(result.log, worker.groups);
    worker.account = {};
    TurnDecoder decoder(worker, resolver, engine, batch, result.turns);
    for (size_t turn = 0; turn < result.turns.size() && !result.log.overflowed; ++turn) {
        decoder.take_next_turn();
        logger.end_turn();
    }
    result.shares = {.block_engine = worker.account.block_engine, .opencsd = worker.account.opencsd};

    const std::span<const RunGroup> groups = worker.groups.all().subspan(groups_handed_on);
    groups_handed_on += groups.size();
    const std::lock_guard lock(mutex);
    new_groups.insert(new_groups.end(), groups.begin(), groups.end());
}

BatchJobs::BatchJobs(WorkerState& worker, const DecodeOptions& options)
    : worker_(worker), engine_(options.engine), size_(decoding_jobs(options)), replayer_(worker) {}

BatchJobs::~BatchJobs() {
    {
        const std::lock_guard lock(mutex_);
        stopping_ = true;
    }
    has_work_.notify_all();
    for (Job& job : jobs_) {
        if (job.thread.joinable()) job.thread.join();
    }
}

std::future<void> BatchJobs::submit(const Batch& batch, bool needs_times, LoggedBatch& result) {
    if (jobs_.size() < size_) {
        Job& job = jobs_.emplace_back(worker_, jobs_.size());
        job.thread = std::thread([this, &job] { run(job); });
    }
    const std::lock_guard lock(mutex_);
    has_work_.notify_one();
    const auto task = [&batch, engine = engine_, needs_times, &result](Job& job) {
        job.decode(batch, engine, needs_times, result);
    };
    return tasks_.emplace_back(task).get_future();
}

void BatchJobs::run(Job& job) {
    for (;;) {
        std::unique_lock lock(mutex_);
        has_work_.wait(lock, [this] { return stopping_ || !tasks_.empty(); });
        if (stopping_) return;
        std::packaged_task<void(Job&)> task = std::move(tasks_.front());
        tasks_.pop_front();
        lock.unlock();
        task(job);
    }
}

void BatchJobs::replay_turn(LoggedBatch& logged) {
    if (logged.log.events_replayed == 0) {
        Job& job = jobs_[logged.job];
        std::unique_lock lock(job.mutex);
        const std::vector<RunGroup> groups = std::exchange(job.new_groups, {});
        lock.unlock();
        replayer_.add_groups(logged.job, groups);
        worker_.account += logged.shares;
    }
    replayer_.replay_turn(logged.job, logged.log);
}

}  // namespace cstrace::decode
