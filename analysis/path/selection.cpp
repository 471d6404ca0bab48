#include "analysis/path/selection.h"

#include <algorithm>
#include <deque>
#include <set>

#include "analysis/names.h"
#include "analysis/path/block_cache.h"
#include "analysis/path/block_part.h"
#include "base/error.h"
#include "base/text.h"

namespace cstrace::analysis {
namespace {

std::set<int32_t> known_tids(const tracefile::Trace& trace) {
    std::set<int32_t> tids;
    for (const tracefile::SideBand& record : trace.side_band) {
        if (const auto* seen = std::get_if<tracefile::ThreadSeen>(&record)) tids.insert(seen->tid);
        if (const auto* fork = std::get_if<tracefile::Fork>(&record)) tids.insert(fork->tid);
    }
    return tids;
}

class NullListener final : public SelectionListener {
    void on_shown(bool /*shown*/) override {}
    void on_groups(const decode::GroupedRuns& /*groups*/) override {}
    bool needs_hidden_runs() const override { return false; }
};

class Selector final : public decode::PathListener {
public:
    struct ThreadState {
        uint64_t executed = 0;
        uint64_t passed = 0;   // instructions that pass every field of the selection but `last`
        uint64_t to_skip = 0;  // passing instructions that come before the last N
        uint64_t first = 0;    // takes the place of `to_skip`, and of the start of the range, where it can be told
        bool shown = false;
    };

    Selector(const tracefile::Trace& trace, const Selection& selection, SelectionListener& listener,
             PerThread<ThreadState> threads)
        : trace_(trace),
          selection_(selection),
          range_(selection.range.value_or(InstructionRange{})),
          listener_(listener),
          needs_hidden_runs_(listener.needs_hidden_runs()),
          threads_(std::move(threads)),
          one_thread_(selection.thread || selection.tid.value_or(0) > 0 || known_tids(trace).size() == 1) {
        show(!selection.tid && !selection.cpu && starts_shown());
    }

    void on_context(const decode::Context& context) override {
        const std::optional<int> cpu = trace_.sources[context.source].cpu;
        context_passes_ = (!selection_.thread || *selection_.thread == thread_key_of(context)) &&
                          (!selection_.tid || std::cmp_equal(*selection_.tid, context.thread->tid)) &&
                          (!selection_.cpu || (cpu && std::cmp_equal(*selection_.cpu, *cpu)));
        thread_ = &threads_[thread_key_of(context)];
        thread_->executed = context.executed;
        range_.first = std::max(thread_->first, selection_.range ? selection_.range->first : 1);
        if (!seen_.contains(thread_key_of(context))) seen_[thread_key_of(context)] = thread_label(trace_, context);
        if (cpu) cpus_.insert(*cpu);
        listener_.on_context(context);
        show(context_passes_ && (thread_->shown || starts_shown()));
    }

    void on_run(const decode::Block& block, bool taken) override {
        const uint64_t before = std::exchange(thread_->executed, thread_->executed + block.instructions);
        uint64_t begin = 0, end = 0;
        if (context_passes_ && code_passes(block)) {
            begin = std::clamp(range_.first - 1, before, thread_->executed) - before;
            end = std::clamp(range_.last, before + begin, thread_->executed) - before;
            thread_->passed += end - begin;
            const uint64_t skipped = std::min(thread_->to_skip, end - begin);
            thread_->to_skip -= skipped;
            begin += skipped;
        }
        if (begin == end || end - begin == block.instructions) {
            send(block, taken, begin != end, thread_->executed);
        } else {
            if (begin > 0) send(parts_.emplace_back(part_of(block, 0, begin)), false, false, before + begin);
            send(parts_.emplace_back(part_of(block, begin, end)), taken && end == block.instructions, true,
                 before + end);
            if (end < block.instructions) {
                send(parts_.emplace_back(part_of(block, end, block.instructions)), taken, false, thread_->executed);
            }
        }
        check_finished();
    }

    // Most groups are shown or hidden together with their neighbours, and need not be taken apart.
    void on_groups(const decode::GroupedRuns& groups) override {
        if (!context_passes_ || !selection_.filters_code()) return take_alike(groups, context_passes_);
        for (std::span<const uint32_t> rest = groups.ids; !rest.empty();) {
            const Passing passing = code_passes(groups, rest.front());
            size_t count = 0;
            uint64_t instructions = 0;
            for (; count < rest.size() && code_passes(groups, rest[count]) == passing; ++count)
                instructions += groups.table[rest[count]].instructions;
            const decode::GroupedRuns alike{rest.first(count), groups.table, instructions};
            passing == Passing::some ? PathListener::on_groups(alike) : take_alike(alike, passing == Passing::all);
            rest = rest.subspan(count);
        }
    }

    void on_target(const decode::Block& from, const decode::Location& to) override { listener_.on_target(from, to); }
    void on_exception(const decode::Exception& exception) override { listener_.on_exception(exception); }
    void on_trace_on() override { listener_.on_trace_on(); }
    void on_timestamp(uint64_t ticks) override { listener_.on_timestamp(ticks); }
    void on_cycles(uint32_t elapsed, const decode::Block* last_run) override { listener_.on_cycles(elapsed, last_run); }
    void on_gap(const decode::Gap& gap) override { listener_.on_gap(gap); }
    bool wants_more() const override { return !finished_ && listener_.wants_more(); }
    bool can_skip(std::span<const decode::ThreadProgress> threads) const override {
        return !needs_hidden_runs_ && !shown_ && std::ranges::all_of(threads, [this](const auto& each) {
            const auto known = threads_.find(each.thread);
            return known != threads_.end() && each.executed < known->second.first;
        });
    }

    const PerThread<ThreadState>& threads() const { return threads_; }

    void check_something_passed() const {
        if (std::ranges::any_of(threads_, [](const auto& thread) { return thread.second.passed > 0; })) {
            if (!finished_) check_functions_ran();
            return;
        }
        if (!finished_ && !functions_seen_.empty()) check_functions_ran();
        std::vector<std::string> contents;
        for (const auto& [key, name] : seen_) {
            contents.push_back(fmt::format("{}: {}", name, counted(threads_.at(key).executed, "instruction")));
        }
        for (const int cpu : selection_.cpu ? cpus_ : std::set<int>()) contents.push_back(fmt::format("CPU {}", cpu));
        if (selection_.binary) contents.insert(contents.end(), binaries_seen_.begin(), binaries_seen_.end());
        fail("the options select none of the instructions. The trace holds:\n{}", join(contents, "\n"));
    }

private:
    enum class Passing : uint8_t { unknown, none, some, all };

    bool starts_shown() const { return !selection_.filters_code() && !selection_.range && !selection_.last; }

    void check_finished() { finished_ |= one_thread_ && context_passes_ && thread_->executed > range_.last; }

    // For groups of which all pass every field but the range and `last`, or none do.
    void take_alike(const decode::GroupedRuns& groups, bool passes) {
        const uint64_t first = thread_->executed + 1, last = thread_->executed + groups.instructions;
        const bool misses = !passes || last < range_.first || first > range_.last;
        const bool inside = passes && first >= range_.first && last <= range_.last;
        const bool shown = inside && thread_->to_skip == 0;
        if (!misses && !shown && !(inside && thread_->to_skip >= groups.instructions))
            return PathListener::on_groups(groups);
        thread_->executed = last;
        if (inside) thread_->passed += groups.instructions;
        if (inside && !shown) thread_->to_skip -= groups.instructions;
        check_finished();

        // The target of a branch is shown if the branch is.
        const decode::Run run = groups.table[groups.ids.front()][0];
        const bool target_is_sent = shown != shown_ && run.branched_from != nullptr;
        if (target_is_sent) listener_.on_target(*run.branched_from, run.block->start);
        thread_->shown = shown;
        show(shown);
        if (!shown && !needs_hidden_runs_) return listener_.on_hidden_runs(last);
        if (!target_is_sent) return listener_.on_groups(groups);
        const decode::RunGroup& group = groups.table[groups.ids.front()];
        for (uint32_t index = 0; index < group.size; ++index)
            listener_.on_run(*group.blocks[index], group[index].taken);
        if (groups.ids.size() > 1)
            listener_.on_groups({groups.ids.subspan(1), groups.table, groups.instructions - group.instructions});
    }

    Passing code_passes(const decode::GroupedRuns& groups, uint32_t id) {
        if (id >= group_passes_.size()) group_passes_.resize(groups.table.size());
        Passing& passing = group_passes_[id];
        if (passing != Passing::unknown) return passing;
        const decode::RunGroup& group = groups.table[id];
        const auto count = std::count_if(group.blocks, group.blocks + group.size,
                                         [this](const decode::Block* block) { return code_passes(*block); });
        return passing = count == 0 ? Passing::none : count == group.size ? Passing::all : Passing::some;
    }

    bool code_passes(const decode::Block& block) {
        return passes_.get(block, [&] { return code_passes(block.start); });
    }

    bool code_passes(const decode::Location& start) {
        if (selection_.binary) {
            binaries_seen_.insert(start.binary->path);
            if (!selection_.binary(start.binary->path)) return false;
        }
        if (selection_.functions.empty()) return true;
        const disasm::Symbol* symbol = start.binary->image->symbol_at(start.address);
        if (symbol == nullptr) return false;
        const std::string& name = *functions_seen_.insert(disasm::demangle(symbol->name)).first;
        return std::ranges::any_of(selection_.functions, [&](auto& typed) { return names_function(typed, name); });
    }

    void check_functions_ran() const {
        for (const std::string& typed : selection_.functions) {
            if (std::ranges::none_of(functions_seen_, [&](auto& name) { return names_function(typed, name); })) {
                fail_no_function(typed, {functions_seen_.begin(), functions_seen_.end()});
            }
        }
    }

    void show(bool shown) {
        if (std::exchange(shown_, shown) != shown) listener_.on_shown(shown);
    }

    // `executed` includes the block.
    void send(const decode::Block& block, bool taken, bool shown, uint64_t executed) {
        thread_->shown = shown;
        show(shown);
        shown || needs_hidden_runs_ ? listener_.on_run(block, taken) : listener_.on_hidden_runs(executed);
    }

    const tracefile::Trace& trace_;
    const Selection& selection_;
    InstructionRange range_;  // for the present thread
    SelectionListener& listener_;
    bool needs_hidden_runs_;
    PerThread<ThreadState> threads_;
    bool one_thread_;  // only one thread can pass, so the walk can stop at the end of the range
    ThreadState* thread_ = nullptr;
    bool context_passes_ = false;
    bool shown_ = true;
    bool finished_ = false;
    BlockCache<bool> passes_;
    std::vector<Passing> group_passes_;
    std::deque<decode::Block> parts_;  // listeners may keep pointers to blocks

    PerThread<std::string> seen_;
    std::set<int> cpus_;
    std::set<std::string> binaries_seen_, functions_seen_;
};

}  // namespace

InstructionRange parse_instruction_range(std::string_view text) {
    std::string digits(text);
    std::erase(digits, ',');  // as the reports print numbers
    const size_t dots = digits.find("..");
    const std::string from = digits.substr(0, dots);
    const std::string to = dots == std::string::npos ? from : digits.substr(dots + 2);
    const InstructionRange all;
    const std::optional<uint64_t> first = from.empty() ? all.first : parse_number(from);
    const std::optional<uint64_t> last = to.empty() ? all.last : parse_number(to);
    if (!first || !last || *first == 0 || *last < *first) {
        fail("{} is no range of instructions; write FIRST..LAST, counting from 1, as in 1000..1200", text);
    }
    return {*first, *last};
}

void walk_selected(const tracefile::Trace& trace, const Walk& walk, const Selection& selection,
                   SelectionListener& listener) {
    if (selection.takes_all()) return walk(listener);

    PerThread<Selector::ThreadState> start;
    if (selection.last) {
        NullListener listener_for_counting;
        Selector counter(trace, selection, listener_for_counting, {});
        walk(counter);
        counter.check_something_passed();
        for (const auto& [key, total] : counter.threads()) {
            const uint64_t to_skip = total.passed - std::min(total.passed, *selection.last);
            if (total.passed == 0) {
                start[key].first = InstructionRange().last;
            } else if (selection.filters_code() || selection.cpu) {
                start[key].to_skip = to_skip;
            } else {
                start[key].first = selection.range.value_or(InstructionRange()).first + to_skip;
            }
        }
    }
    Selector selector(trace, selection, listener, std::move(start));
    walk(selector);
    selector.check_something_passed();
}

SelectedWalk select_from(const tracefile::Trace& trace, Walk walk, Selection selection) {
    return [&trace, walk = std::move(walk), selection = std::move(selection)](SelectionListener& listener) {
        walk_selected(trace, walk, selection, listener);
    };
}

}  // namespace cstrace::analysis
