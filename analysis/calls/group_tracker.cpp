#include "analysis/calls/group_tracker.h"

namespace cstrace::analysis {

void GroupTracker::on_groups(const decode::GroupedRuns& groups) {
    constexpr size_t prefetch_distance = 12;
    CallStack& stack = stack_for_runs();
    if (firsts_.size() < groups.table.size()) firsts_.resize(groups.table.size());
    Link* const firsts = firsts_.data();
    const std::span<const uint32_t> ids = groups.ids;
    for (size_t index = 0; index < ids.size(); ++index) {
        __builtin_prefetch(&firsts[ids[std::min(index + prefetch_distance, ids.size() - 1)]]);
        Link* link = &firsts[ids[index]];
        if (link->stride.instructions == 0) [[unlikely]]
            divide(groups.table[ids[index]], *link);
        for (;; link = &later_[link->next - 1]) {
            if (!stack.follow(link->stride)) [[unlikely]] {
                finish_by_runs(groups.table[ids[index]], firsts[ids[index]], *link);
                break;
            }
            if (link->next == 0) break;
        }
    }
}

void GroupTracker::divide(const decode::RunGroup& group, Link& first) {
    Link* link = &first;
    for (uint32_t index = 0; index < group.size; ++index) {
        for_each_part(*group.blocks[index], [&](const CodePlace& place, uint32_t instructions) {
            if (link->stride.instructions != 0 && !link->stride.goes_on_at(place)) {
                link->next = later_.size() + 1;
                link = &later_.emplace_back();
            }
            if (link->stride.instructions == 0) link->stride.place = place;
            link->stride.instructions += instructions;
        });
        link->stride.last = {*group.blocks[index], group[index].taken};
    }
}

// The stack has arrived at the start of `begun`.
void GroupTracker::finish_by_runs(const decode::RunGroup& group, const Link& first, const Link& begun) {
    CallStack& stack = stack_for_runs();
    uint32_t done = 0, passed = 0;
    for (const Link* link = &first; link != &begun; link = &later_[link->next - 1]) done += link->stride.instructions;
    for (uint32_t index = 0; index < group.size; ++index) {
        for_each_part(*group.blocks[index], [&](const CodePlace& place, uint32_t instructions) {
            if (passed == done) stack.advance({.region = stack.frames().back().region}, instructions);
            if (passed > done) stack.advance(place, instructions);
            passed += instructions;
        });
        if (passed > done) stack.end_run(*group.blocks[index], group[index].taken);
    }
}

}  // namespace cstrace::analysis
