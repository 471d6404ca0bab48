#pragma once

#include "analysis/calls/stack_tracker.h"
#include "base/huge_pages.h"

namespace cstrace::analysis {

// A StackTracker for those who listen only to the stacks. It does not take groups of runs apart: each group is divided
// once into strides, and most are a single one.
class GroupTracker final : public StackTracker {
public:
    using StackTracker::StackTracker;

    void on_groups(const decode::GroupedRuns& groups) override;

private:
    struct Link {
        CallStack::Stride stride;  // has no instructions if the group has not been divided yet
        uint32_t next = 0;         // index into `later_`, plus 1
    };

    void divide(const decode::RunGroup& group, Link& first);
    void finish_by_runs(const decode::RunGroup& group, const Link& first, const Link& begun);

    LargeVector<Link> firsts_;  // by group
    LargeVector<Link> later_;
};

}  // namespace cstrace::analysis
