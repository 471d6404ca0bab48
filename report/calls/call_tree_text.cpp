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

// Writes the stacks of several trees as those of one, without building it. Nodes are one line if the names on the way
// to them are the same, since functions of different binaries can share a name, and a function can be entered in
// several ways.
class StackFolder {
public:
    StackFolder(const analysis::FunctionTable& functions, Output& out)
        : functions_(functions), out_(out), names_(functions.size()) {}

    void write(const std::string& comm, const std::vector<const analysis::CallTree*>& trees) {
        line_ = comm;
        open_.clear();
        for (const analysis::CallTree* tree : trees) open_.push_back({tree, tree->root()});
        write_below(0, open_.size());
    }

private:
    // With the index of the first to have it, among the children that are being listed.
    using Name = std::pair<const std::string, size_t>;

    struct Place {
        const analysis::CallTree* tree = nullptr;
        uint32_t node = 0;
        Name* name = nullptr;
        size_t first_namesake = 0;
    };

    Name* name_of(uint32_t function) {
        Name*& name = names_[function];
        if (name == nullptr) name = &*distinct_.try_emplace(folded_name(functions_[function].name)).first;
        return name;
    }

    // Appends them to `open_`, in the order of their first calls, but with namesakes together.
    void list_children(size_t begin, size_t end) {
        const size_t first = open_.size();
        for (size_t parent = end; parent-- > begin;) {
            const analysis::CallTree& tree = *open_[parent].tree;
            for (uint32_t id = tree[open_[parent].node].first_child; id != analysis::CallTree::none;
                 id = tree[id].next_sibling)
                open_.push_back({&tree, id, name_of(tree[id].function)});
        }
        const std::span children = std::span(open_).subspan(first);
        std::ranges::reverse(children);
        for (size_t index = children.size(); index-- > 0;) children[index].name->second = index;
        for (Place& child : children) child.first_namesake = child.name->second;
        if (!std::ranges::is_sorted(children, {}, &Place::first_namesake))
            std::ranges::stable_sort(children, {}, &Place::first_namesake);
    }

    void write_below(size_t begin, size_t end) {
        const size_t length = line_.size(), first = open_.size();
        list_children(begin, end);
        for (size_t child = first, next = first; child < open_.size(); child = next) {
            const Name* const name = open_[child].name;
            uint64_t self = 0;
            for (; next < open_.size() && open_[next].name == name; ++next)
                self += (*open_[next].tree)[open_[next].node].self;
            line_.append(length == 0 ? "" : ";").append(name->first);
            if (self != 0) {
                out_.write(line_);
                out_.print(" {}\n", self);
            }
            write_below(child, next);
            line_.resize(length);
        }
        open_.resize(first);
    }

    const analysis::FunctionTable& functions_;
    Output& out_;
    std::unordered_map<std::string, size_t> distinct_;
    std::vector<Name*> names_;  // by function; null until needed
    std::vector<Place> open_;   // the children of each level down to the present one
    std::string line_;
};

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
    std::map<std::string, std::vector<const analysis::CallTree*>> by_comm;
    for (const analysis::ThreadCalls& thread : threads) by_comm[folded_name(thread.comm)].push_back(&thread.tree);
    StackFolder folder(functions, out);
    for (const auto& [comm, trees] : by_comm) folder.write(comm, trees);
}

}  // namespace cstrace::report
