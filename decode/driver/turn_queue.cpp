#include "decode/driver/turn_queue.h"

namespace cstrace::decode {
namespace {

constexpr size_t most_batches_ahead = 64;

// Handing a batch to a job costs about as much as the block engine takes for 4 KiB. A very large one would not fit a
// log.
bool is_for_a_job(const Batch& batch, Engine engine) {
    size_t bytes = 0;
    for (const Piece& piece : batch.pieces()) bytes += piece.bytes().size();
    return bytes >= (engine == Engine::block ? 4096 : 1) && bytes <= (5 << 20);
}

}  // namespace

TurnQueue::TurnQueue(WorkerState& worker, MappingResolver& resolver, BatchJobs& jobs, Options options)
    : worker_(worker),
      resolver_(resolver),
      jobs_(jobs),
      options_(std::move(options)),
      cutter_(worker.system.trace(), options_.cutting),
      uses_jobs_(jobs.size() != 0) {}

bool TurnQueue::advance() {
    if (is_loaded_ && place_.turn + 1 < batches_.front().logged.turns.size()) {
        ++place_.turn;
    } else if (!load_batch()) {
        place_ = {};
        return false;
    }
    place_.time = batches_.front().logged.turns[place_.turn].time.value_or(place_.time);
    return true;
}

void TurnQueue::take_turn() {
    if (decoder_) {
        decoder_->take_next_turn();
    } else {
        jobs_.replay_turn(batches_.front().logged);
    }
}

size_t TurnQueue::fragment() const {
    const Batch& batch = batches_.front().batch;
    return batch.size == 0 ? 0 : batch.pieces().front().fragment;
}

bool TurnQueue::cut_batch() {
    std::shared_ptr<const PieceCutter::State> saved;
    if (!last_cut_.cutter || cutter_.account().bytes - last_cut_.cutter->account.bytes >= options_.bytes_between_saves)
        saved = cutter_.save();
    if (spare_.empty()) spare_.emplace_back();
    Work& work = spare_.front();
    if (!cutter_.next(work.batch)) return false;
    batches_.splice(batches_.end(), spare_, spare_.begin());
    if (saved) last_cut_ = {saved};
    work.place = last_cut_;
    ++last_cut_.batch;
    work.account = cutter_.account();
    if (uses_jobs_ && is_for_a_job(work.batch, options_.engine))
        work.ready = jobs_.submit(work.batch, options_.cutting.only_route.has_value(), work.logged);
    return true;
}

bool TurnQueue::load_batch() {
    if (std::exchange(is_loaded_, false)) drop_batch();
    if (batches_.empty() && !cut_batch()) return false;
    Work& work = batches_.front();
    const auto wants_more = [&] {
        return batches_.size() <= most_batches_ahead &&
               cutter_.account().bytes - work.account.bytes < options_.bytes_ahead;
    };
    while (uses_jobs_ && wants_more() && cut_batch()) {
    }

    const bool was_with_job = work.ready.valid();
    if (was_with_job) {
        work.ready.get();
    } else {
        work.logged.turns = find_turns(work.batch, options_.cutting.only_route.has_value());
    }
    if (!was_with_job || work.logged.log.overflowed)
        decoder_.emplace(worker_, resolver_, options_.engine, work.batch, work.logged.turns);
    place_ = {work.place.cutter, work.place.batch, 0, place_.time};
    account_ = work.account;
    is_loaded_ = true;
    return true;
}

void TurnQueue::drop_batch() {
    decoder_.reset();
    if (std::future<void>& ready = batches_.front().ready; ready.valid()) std::exchange(ready, {}).wait();
    spare_.splice(spare_.begin(), batches_, batches_.begin());
}

void TurnQueue::seek(const TurnPlace& place) {
    while (!batches_.empty()) drop_batch();
    is_loaded_ = uses_jobs_ = false;
    place_ = place;
    is_behind_ = true;
}

void TurnQueue::catch_up() {
    is_behind_ = false;
    const TurnPlace wanted = place_;
    cutter_.restore(*wanted.cutter);
    last_cut_ = {wanted.cutter};
    for (size_t batch = 0; batch < wanted.batch && cut_batch(); ++batch) drop_batch();
    load_batch();
    for (size_t turn = 0; turn < wanted.turn; ++turn) take_turn();
    place_ = wanted;
}

}  // namespace cstrace::decode
