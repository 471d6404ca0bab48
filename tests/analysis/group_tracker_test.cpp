// Following groups by strides changes a stack exactly as following their runs one by one does.
#include "analysis/calls/group_tracker.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>

namespace cstrace::analysis {
namespace {

// Functions of four instructions, with as much unnamed code after the last.
class FourFunctions final : public disasm::Image {
public:
    const std::string& file() const override { return none_; }
    const std::string& build_id() const override { return none_; }
    std::span<const disasm::Segment> segments() const override { return {}; }
    std::span<const disasm::Symbol> symbols() const override { return symbols_; }
    std::optional<disasm::SourceLine> line_at(uint64_t /*address*/) const override { return std::nullopt; }

private:
    std::string none_;
    std::vector<disasm::Symbol> symbols_{{16, 16, "one"}, {32, 16, "two"}, {48, 16, "two@plt"}, {64, 16, "three"}};
};

// The blocks follow each other at random, which reaches far more of the stack's rules than a program would.
struct RandomGroups {
    explicit RandomGroups(unsigned seed) {
        using enum disasm::Flow;
        std::minstd_rand random(seed);
        for (uint32_t id = 0; id < 30; ++id) {
            const auto instructions = static_cast<uint32_t>(1 + random() % 3);
            decode::Block& block = blocks.emplace_back(
                decode::Block{id, {&binary, 16 + random() % 20 * 4}, 4 * instructions, instructions});
            block.last.flow = std::array{jump, jump, call, call, function_return}[random() % 5];
            block.last.indirect = block.last.flow == function_return || random() % 2 == 0;
        }
        while (table.size() < 50) {
            std::vector<const decode::Block*>& list = lists.emplace_back(1 + random() % 4);
            decode::RunGroup& group = table.emplace_back(decode::RunGroup{.blocks = list.data()});
            for (const decode::Block*& block : list) {
                block = &blocks[random() % blocks.size()];
                group.taken |= (random() % 3 != 0 ? 1U : 0U) << group.size++;
                group.instructions += block->instructions;
            }
        }
        while (ids.size() < 300) ids.push_back(random() % table.size());
    }

    decode::Binary binary{.path = "app", .image = std::make_shared<FourFunctions>()};
    std::deque<decode::Block> blocks;
    std::deque<std::vector<const decode::Block*>> lists;
    std::vector<decode::RunGroup> table;
    std::vector<uint32_t> ids;
};

struct ChangeList final : StackListener {
    void on_enter(uint32_t function, Entry entry, uint64_t clock) override {
        changes.push_back({clock, function, static_cast<uint64_t>(entry)});
    }
    void on_leave(uint64_t clock) override { changes.push_back({clock}); }

    std::vector<std::array<uint64_t, 3>> changes;
};

template <typename Tracker>
auto changes_by(const RandomGroups& groups) {
    FunctionTable functions;
    ChangeList list;
    Tracker tracker(functions, [&](const decode::Context&) -> StackListener& { return list; });
    const decode::Thread thread;
    tracker.on_context({.thread = &thread});
    for (std::span rest = groups.ids; !rest.empty(); rest = rest.subspan(10)) {
        tracker.on_groups({rest.first(10), groups.table});
        tracker.on_exception({.has_return = true, .preferred_return = groups.table[rest.front()].back().block->start});
    }
    tracker.finish();
    return list.changes;
}

TEST(GroupTracker, AgreesWithFollowingEachRun) {
    for (unsigned seed = 1; seed <= 40; ++seed) {
        const RandomGroups groups(seed);
        const auto expected = changes_by<StackTracker>(groups);
        ASSERT_GT(expected.size(), 100U);
        ASSERT_EQ(changes_by<GroupTracker>(groups), expected) << "seed " << seed;
    }
}

}  // namespace
}  // namespace cstrace::analysis
