#include "cstrace/trace.h"

#include "analysis/input/load_profile.h"
#include "analysis/input/stored_profile.h"
#include "api/cursor_state.h"
#include "api/observer.h"
#include "api/run_batcher.h"

namespace cstrace {
namespace {

analysis::InputOptions input_options_for(const Options& options, api::Observer& observer) {
    analysis::InputOptions input;
    input.symfs = options.symfs;
    input.vmlinux = options.vmlinux;
    input.debuginfod = options.debuginfod;
    input.all_processes = options.all_processes;
    if (options.jobs != 0) input.jobs = options.jobs;
    input.raw = options.raw;
    input.raw_description = {.images = options.images,
                             .registers = options.registers,
                             .protocol = options.protocol,
                             .core = options.core,
                             .trace_id = options.trace_id,
                             .unframed = options.unframed};
    input.on_note = input.on_warning = [&observer](const std::string& note) { observer.add_note(note); };
    input.on_progress = [&observer](uint64_t done, uint64_t total) { observer.report(done, total); };
    input.on_waiting = [&observer] { observer.poll(); };
    return input;
}

}  // namespace

struct Trace::State {
    State(const std::vector<std::string>& named, const Options& chosen)
        : observer(chosen.on_progress), options(input_options_for(chosen, observer)) {
        if (named.empty()) fail("there is no input; name a trace");
        paths = analysis::input_paths(named);
        options.search_paths();  // to refuse bad options now, and not as a gap for each input
    }

    // Null unless there is one input, which is a trace.
    analysis::TraceInput* opened() {
        if (!input && !counts && paths.size() == 1 && (options.raw || !analysis::is_stored_profile(paths.front())))
            input = std::make_unique<analysis::TraceInput>(paths.front(), options);
        return input.get();
    }

    const decode::Profile& counted() {
        observer.begin();
        if (counts) return *counts;
        const auto on_stored = [this](const std::string&, decode::Profile&) { observer.poll(); };
        counts = std::make_unique<decode::Profile>(
            opened() != nullptr ? input->count() : analysis::load_profile(paths, options, {}, on_stored));
        return *counts;
    }

    analysis::TraceInput& only_trace() {
        if (opened() != nullptr) return *input;
        if (paths.size() > 1) fail("a path is that of one trace, and {} were opened together", paths.size());
        fail("{} is a stored profile, which does not keep the order of events; give the trace instead", paths.front());
    }

    api::Observer observer;
    analysis::InputOptions options;
    std::vector<std::string> paths;
    std::unique_ptr<analysis::TraceInput> input;
    std::unique_ptr<const decode::Profile> counts;
    std::optional<Profile> profile;
    std::unique_ptr<analysis::TraceIndex> index;
};

Trace::Trace(std::shared_ptr<State> state) : state_(std::move(state)) {}

Trace::Trace(const std::string& path, const Options& options) : Trace(open_all({path}, options)) {
    if (state_->paths.size() == 1 && state_->opened() == nullptr) state_->counted();
}

Trace::Trace(Trace&& other) noexcept = default;
Trace& Trace::operator=(Trace&& other) noexcept = default;
Trace::~Trace() = default;

Trace Trace::open_all(const std::vector<std::string>& paths, const Options& options) {
    return Trace(std::make_shared<State>(paths, options));
}

const std::vector<std::string>& Trace::paths() const { return state_->paths; }

std::vector<std::string> Trace::notes() const { return state_->observer.notes(); }

Profile Trace::profile() {
    if (!state_->profile) state_->profile = Profile({state_->counted()});
    return *state_->profile;
}

Coverage Trace::coverage(const CoverageOptions& options) {
    analysis::CoverageOptions measuring{.root = options.root, .include = options.include, .exclude = options.exclude};
    analysis::check_coverage_options(measuring);
    const analysis::Coverage coverage = analysis::measure_coverage(state_->counted(), measuring);
    for (const std::string& warning : coverage.warnings) state_->observer.add_note(warning);
    return api::public_coverage(coverage);
}

Location Trace::locate(uint32_t binary, uint64_t address) {
    const std::vector<decode::BinaryProfile>& binaries = state_->counted().binaries;
    if (binary == unknown_binary) return {};
    if (binary >= binaries.size()) throw std::out_of_range(fmt::format("the profile has no binary {}", binary));
    if (!binaries[binary].image) {
        state_->observer.add_note(
            fmt::format("there are no symbols or lines without {}; put a copy under --symfs", binaries[binary].path));
    }
    return api::location_in(binaries[binary].image.get(), address);
}

void Trace::walk(PathListener& listener) {
    analysis::TraceInput& input = state_->only_trace();
    api::RunBatcher batcher(input.trace(), state_->counted(), listener);
    // Not TraceInput::walk(), for which a listener that stops before the first instruction would be an error.
    input.decoder().walk(batcher);
    batcher.flush();
    state_->observer.report(0, 0);
}

std::vector<Cursor> Trace::cursors() {
    analysis::TraceInput& input = state_->only_trace();
    const decode::Profile& counts = state_->counted();
    if (!state_->index) state_->index = std::make_unique<analysis::TraceIndex>(input);
    std::vector<Cursor> all;
    for (const analysis::IndexedThread* indexed : state_->index->threads()) {
        const decode::Thread& thread = indexed->thread();
        all.push_back(Cursor(std::make_unique<Cursor::State>(
            Cursor::State{{state_, state_->index.get()},
                          input.trace(),
                          *indexed,
                          api::BinaryIndices(counts),
                          {thread.pid, thread.tid, thread.comm, indexed->instructions()}})));
    }
    return all;
}

}  // namespace cstrace
