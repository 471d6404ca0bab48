#pragma once

#include <list>
#include <memory>

#include "decode/driver/batch_jobs.h"
#include "decode/path_index.h"

namespace cstrace::decode {

// The turns of one sink, or of all sinks in the order of their fragments.
class TurnQueue {
public:
    struct Options {
        Engine engine = Engine::block;
        PieceCutter::Options cutting;
        uint64_t bytes_between_saves = 0;
        uint64_t bytes_ahead = 0;  // how much to keep with the jobs, if there are any
    };

    // `jobs` must be destroyed before this is.
    TurnQueue(WorkerState& worker, MappingResolver& resolver, BatchJobs& jobs, Options options);

    // Moves on to the next turn. False if there is none.
    bool advance();
    void take_turn();

    const TurnPlace& place() const { return place_; }
    // Whether starting again at this turn needs no work to be repeated.
    bool is_at_saved_state() const { return place_.batch == 0 && place_.turn == 0; }
    size_t fragment() const;
    // Up to the end of the present batch.
    const ByteAccount& account() const { return account_; }

    // `place` comes from a queue with the same options. The work is put off until catch_up(), and no job is used again.
    void seek(const TurnPlace& place);
    bool is_behind() const { return is_behind_; }
    // Must follow seek() before any other use. The events that it sends are those before the place.
    void catch_up();

private:
    struct Work {
        Batch batch;
        TurnPlace place;
        ByteAccount account;
        LoggedBatch logged;
        std::future<void> ready;  // if a job has it
    };

    bool cut_batch();
    bool load_batch();
    void drop_batch();

    WorkerState& worker_;
    MappingResolver& resolver_;
    BatchJobs& jobs_;
    Options options_;
    PieceCutter cutter_;
    TurnPlace last_cut_;
    bool uses_jobs_;
    bool is_behind_ = false;  // since a seek

    std::list<Work> batches_;  // the present one, and those that have been cut ahead
    std::list<Work> spare_;    // kept for their memory
    bool is_loaded_ = false;
    std::optional<TurnDecoder> decoder_;  // unless the present batch is in a log
    TurnPlace place_;
    ByteAccount account_;
};

}  // namespace cstrace::decode
