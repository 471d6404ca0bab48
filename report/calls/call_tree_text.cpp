#include "report/calls/call_tree_text.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "analysis/names.h"
#include "base/style.h"
#include "base/text.h"
#include "report/calls/time_text.h"

namespace cstrace::report {
namespace {

std::string_view entry_note(analysis::Entry entry, analysis::Role role) {
    switch (entry) {
    case analysis::Entry::tail_call:
        return role == analysis::Role::cold || role == analysis::Role::resolver ? "" : "  (tail call)";
    case analysis::Entry::signal: return "  (signal)";
    case analysis::Entry::exception: return "  (exception)";
    default: return "";
    }
}

// The columns of time, of which those for waits are left out where there are none.
class TimeColumns {
public:
    TimeColumns(const analysis::CallTree& tree, analysis::TimeUnit unit) : tree_(tree), unit_(unit) {
        for (const uint32_t id : tree.children(tree.root())) total_ = total_ + tree.times(id).total;
        width_ = std::max<size_t>(columns_in(time_text(total_.elapsed(), unit)), 7);
    }

    std::string summary() const {
        if (unit_ == analysis::TimeUnit::instructions) return "";
        return " in " + (unit_ == analysis::TimeUnit::ticks ? counted(total_.running, "tick") : time(total_.running));
    }
    std::string headings() const { return cells("time", "mean", "longest", "off CPU", "paused"); }
    std::string row(uint32_t id) const {
        if (unit_ == analysis::TimeUnit::instructions) return "";
        const auto [total, frames, longest] = tree_.times(id);
        return cells(time(total.running), time(total.running / std::max<uint64_t>(frames, 1)), time(longest),
                     time_text_if_any(total.off_cpu, unit_), time_text_if_any(total.paused, unit_));
    }

private:
    std::string time(uint64_t value) const { return time_text(value, unit_); }

    std::string cells(std::string_view total, std::string_view mean, std::string_view longest, std::string_view off_cpu,
                      std::string_view paused) const {
        std::string text;
        const auto add = [&](std::string_view cell) {
            text.append(2 + width_ - std::min(width_, columns_in(cell)), ' ').append(cell);
        };
        if (unit_ == analysis::TimeUnit::instructions) return text;
        for (const std::string_view cell : {total, mean, longest}) add(cell);
        if (total_.off_cpu != 0) add(off_cpu);
        if (total_.paused != 0) add(paused);
        return text;
    }

    const analysis::CallTree& tree_;
    analysis::TimeUnit unit_;
    analysis::Spent total_;
    size_t width_ = 0;
};

class TreeWriter {
public:
    TreeWriter(const analysis::CallTree& tree, const analysis::FunctionTable& functions, analysis::TimeUnit unit,
               size_t depth, Output& out)
        : tree_(tree),
          functions_(functions),
          times_(tree, unit),
          depth_(depth),
          out_(out),
          style_(out.wants_colour()),
          inclusive_(tree.inclusive()),
          width_(std::max<size_t>(with_commas(total()).size(), 6)) {}

    uint64_t total() const { return inclusive_[tree_.root()]; }

    void write(std::string_view title) {
        out_.write(style_.heading(fmt::format("{}: {}{}", title, counted(total(), "instruction"), times_.summary())));
        out_.print("\n{}\n", style_.faint(fmt::format("  {1:>{0}}  {2:>{0}}  {3:>{0}}{4}  function", width_, "total",
                                                      "self", "calls", times_.headings())));
        write_below(tree_.root(), 0);
    }

private:
    void write_below(uint32_t parent, size_t level) {
        if (level == depth_) return;
        for (const uint32_t id : tree_.children(parent)) {
            if (inclusive_[id] == 0) continue;
            const analysis::CallTree::Node& node = tree_[id];
            const analysis::Function& function = functions_[node.function];
            const std::string_view note = entry_note(node.entry, function.role);
            out_.print("  {1:>{0}}  {2:>{0}}  {3:>{0}}{4}  {5}{6}{7}\n", width_, with_commas(inclusive_[id]),
                       with_commas(node.self), node.calls == 0 ? "-" : with_commas(node.calls), times_.row(id),
                       std::string(2 * level, ' '), analysis::brief_name(function.name),
                       note.empty() ? "" : style_.faint(note));
            write_below(id, level + 1);
        }
    }

    const analysis::CallTree& tree_;
    const analysis::FunctionTable& functions_;
    TimeColumns times_;
    size_t depth_;
    Output& out_;
    Style style_;
    std::vector<uint64_t> inclusive_;
    size_t width_;
};

std::string folded_name(std::string_view name) {
    std::string safe = printable(name);
    std::ranges::replace(safe, ';', ':');
    return safe;
}

void fold_below(const analysis::CallTree& tree, uint32_t parent, const std::vector<std::string>& names,
                std::string& stack, Output& out) {
    const size_t length = stack.size();
    for (const uint32_t id : tree.children(parent)) {
        stack.append(length == 0 ? "" : ";").append(names[tree[id].function]);
        if (tree[id].self != 0) {
            out.write(stack);
            out.print(" {}\n", tree[id].self);
        }
        fold_below(tree, id, names, stack, out);
        stack.resize(length);
    }
}

}  // namespace

void write_call_trees(const analysis::TimedCalls& calls, const analysis::FunctionTable& functions, size_t depth,
                      Output& out) {
    bool first = true;
    for (const analysis::ThreadCalls& thread : calls.threads) {
        TreeWriter writer(thread.tree, functions, calls.resolution.unit, depth, out);
        if (writer.total() == 0) continue;
        if (!std::exchange(first, false)) out.write("\n");
        writer.write(thread.name);
    }
    if (calls.resolution.has_time()) out.print("\n{}", time_legend(calls.resolution));
}

void write_folded(const std::vector<analysis::ThreadCalls>& threads, const analysis::FunctionTable& functions,
                  Output& out) {
    std::vector<std::string> names;
    std::vector<uint32_t> same_as;  // functions of different binaries can share a name
    std::unordered_map<std::string, uint32_t> by_name;
    for (uint32_t id = 0; id < functions.size(); ++id) {
        names.push_back(folded_name(functions[id].name));
        same_as.push_back(by_name.try_emplace(names.back(), id).first->second);
    }
    std::map<std::string, analysis::CallTree> by_comm;
    for (const analysis::ThreadCalls& thread : threads) by_comm[folded_name(thread.comm)].add(thread.tree, same_as);
    for (const auto& [comm, tree] : by_comm) {
        std::string stack = comm;
        fold_below(tree, tree.root(), names, stack, out);
    }
}

}  // namespace cstrace::report
