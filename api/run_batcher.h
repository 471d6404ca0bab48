#pragma once

#include <vector>

#include "analysis/path/thread_key.h"
#include "api/conversions.h"
#include "tracefile/trace.h"

namespace cstrace::api {

// Turns the decoder's events into the library's, whose runs come many at a time and each say whose they are.
class RunBatcher final : public decode::PathListener {
public:
    RunBatcher(const tracefile::Trace& trace, const decode::Profile& profile, cstrace::PathListener& listener);

    void on_context(const decode::Context& context) override;
    void on_run(const decode::Block& block, bool taken) override;
    void on_runs(std::span<const decode::Run> runs) override;
    void on_exception(const decode::Exception& exception) override;
    void on_timestamp(uint64_t ticks) override;
    void on_gap(const decode::Gap& gap) override;
    bool wants_more() const override { return listener_.wants_more(); }

    // Passes on the runs that are held back.
    void flush();

private:
    struct ThreadState {
        Run next{.number = 1};  // as far as it is known
        uint64_t losses_seen = 0;
    };

    const tracefile::Trace& trace_;
    cstrace::PathListener& listener_;
    BinaryIndices binaries_;
    analysis::PerThread<ThreadState> threads_;
    ThreadState before_any_thread_;
    ThreadState* thread_ = &before_any_thread_;
    size_t source_ = 0;
    std::vector<uint64_t> times_;  // by source
    uint64_t losses_ = 0;          // gaps that could have been any thread's
    std::vector<Run> batch_;
    size_t held_ = 0;
};

}  // namespace cstrace::api
