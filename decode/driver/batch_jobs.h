// Threads that decode batches ahead of an ordered walk, into logs.
#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

#include "decode/driver/event_log.h"
#include "decode/driver/turns.h"

namespace cstrace::decode {

struct LoggedBatch {
    std::vector<Turn> turns;
    EventLog log;
    ByteAccount shares;  // the engines'
    size_t job = 0;
};

class BatchJobs {
public:
    // The logs are for `worker`'s listener. No thread starts before the first batch comes.
    BatchJobs(WorkerState& worker, const DecodeOptions& options);
    ~BatchJobs();

    size_t size() const { return size_; }
    // `batch` and `result` must stay until the future is ready, or this is gone.
    std::future<void> submit(const Batch& batch, bool needs_times, LoggedBatch& result);
    // For a batch whose future is ready.
    void replay_turn(LoggedBatch& logged);

private:
    struct Job {
        Job(const WorkerState& like, size_t index);

        void decode(const Batch& batch, Engine engine, bool needs_times, LoggedBatch& result);

        size_t index;
        EventLogger logger;
        WorkerState worker;
        MappingResolver resolver;
        size_t groups_handed_on = 0;
        std::mutex mutex;  // for `new_groups`
        std::vector<RunGroup> new_groups;
        std::thread thread;
    };

    void run(Job& job);

    WorkerState& worker_;
    Engine engine_;
    size_t size_;
    EventReplayer replayer_;
    std::deque<Job> jobs_;
    std::mutex mutex_;  // for the members below
    std::condition_variable has_work_;
    std::deque<std::packaged_task<void(Job&)>> tasks_;
    bool stopping_ = false;
};

}  // namespace cstrace::decode
