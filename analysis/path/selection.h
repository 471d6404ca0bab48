// Picks out part of the path.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "analysis/path/thread_key.h"
#include "decode/decoder.h"

namespace cstrace::analysis {

// Sends the whole path to a listener. It can be called more than once.
using Walk = std::function<void(decode::PathListener&)>;
using BinaryFilter = std::function<bool(const std::string& path)>;

// Instruction numbers start at 1 in each thread, and do not depend on what is selected.
struct InstructionRange {
    uint64_t first = 1;
    uint64_t last = std::numeric_limits<uint64_t>::max();
};

// "100..200", "100..", "..200" or "100".
InstructionRange parse_instruction_range(std::string_view text);

// An instruction is selected if it passes every field that is set.
struct Selection {
    std::vector<std::string> functions;
    BinaryFilter binary;
    std::optional<ThreadKey> thread;
    std::optional<uint64_t> tid;
    std::optional<uint64_t> cpu;
    std::optional<InstructionRange> range;
    std::optional<uint64_t> last;  // of each thread's instructions that pass the other fields

    bool filters_code() const { return !functions.empty() || binary; }
    bool takes_all() const { return !filters_code() && !thread && !tid && !cpu && !range && !last; }
};

// Gets every event, since call stacks depend on those that are not shown, unless it does without hidden runs.
class SelectionListener : public decode::PathListener {
public:
    // Whether the events from here on are selected. Events before the first call are selected.
    virtual void on_shown(bool shown) = 0;

    // If not, whole stretches of hidden trace may be passed over.
    virtual bool needs_hidden_runs() const { return true; }
    // Comes in place of hidden runs, with the instructions that the thread has run by now.
    virtual void on_hidden_runs(uint64_t /*executed*/) {}
};

// Walks the path into `listener`, cutting runs where the selection starts or ends inside them. Throws if the selection
// is empty, or names a function that never ran.
void walk_selected(const tracefile::Trace& trace, const Walk& walk, const Selection& selection,
                   SelectionListener& listener);

// Sends a selected path to a listener. A report that writes while the trace is decoded is handed one of these.
using SelectedWalk = std::function<void(SelectionListener&)>;

// walk_selected() for later. `trace` must outlive the result.
SelectedWalk select_from(const tracefile::Trace& trace, Walk walk, Selection selection);

}  // namespace cstrace::analysis
