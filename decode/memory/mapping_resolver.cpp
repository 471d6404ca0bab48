#include "decode/memory/mapping_resolver.h"

#include <algorithm>

#include "decode/block/engine.h"

namespace cstrace::decode {
namespace {

// Past this many different address spaces in one fragment, the disputed code stays a gap.
constexpr size_t most_trials = 64;
// A walk that fits this many more blocks than one through missing code did not do so by chance.
constexpr uint64_t convincing_runs = 32;

}  // namespace

struct MappingResolver::Interval {
    PacketReader start;
    size_t end = 0;
    const Process* process = nullptr;
    std::span<const MappingEpoch> epochs;  // empty if nothing is in dispute

    struct Candidate {
        const MappingEpoch* epoch;
        uint64_t path_hash;
    };
    std::vector<Candidate> candidates;  // oldest first
};

void MappingResolver::TrialListener::on_run(const Block& block, bool /*taken*/) {
    const auto binary = reinterpret_cast<uintptr_t>(block.start.binary);
    trial.path_hash = (trial.path_hash ^ binary ^ block.start.address << 20) * 0x100000001b3;
    ++trial.runs;
}

void MappingResolver::TrialListener::on_gap(const Gap& gap) {
    trial.path_hash = (trial.path_hash ^ reinterpret_cast<uintptr_t>(&gap)) * 0x100000001b3;
    trial.disputed |= gap.cause == GapCause::ambiguous_mapping;
    trial.unmapped |= Processes::is_no_code(gap);
    trial.missing_code = true;
}

// An interval starts after the last instructions before user code that follows a system call or another thread.
std::vector<MappingResolver::Interval> MappingResolver::find_intervals(const Piece& piece) const {
    const TracedSystem& system = worker_.system;
    PacketReader reader(system.trace().sources[piece.source], piece.bytes(), piece.start.sync);
    PacketReader after_instructions = reader;
    std::vector<Interval> intervals;
    const Task* task = nullptr;
    for (;;) {
        const size_t offset = reader.offset();
        const ParsedPacket packet = reader.next_or_resync();
        if (packet.kind == PacketKind::end) break;
        if (packet.breaks_off()) {
            if (!intervals.empty()) intervals.back().end = std::min(intervals.back().end, offset);
            after_instructions = reader;
            task = nullptr;
            continue;
        }
        if (packet.has_context && reader.pe().exception_level == 0) {
            const Running running = system.running(piece.source, piece.fragment, reader.pe());
            if (std::exchange(task, running.task) != running.task) {
                if (!intervals.empty())
                    intervals.back().end = std::min(intervals.back().end, after_instructions.offset());
                intervals.push_back({after_instructions, piece.bytes().size(), task->process, running.disputed_epochs});
            }
        }
        if (packet.is_system_call()) task = nullptr;
        if (packet.is_p0()) after_instructions = reader;
    }
    return intervals;
}

MappingResolver::TrialResult MappingResolver::walk(const Piece& piece, const Interval& interval,
                                                   const AddressSpace* space) {
    listener_.trial = {};
    EventEmitter emitter(worker_, piece, {{0, space}});
    listener_.trial.contradicted = !BlockEngine(emitter, interval.start).run(interval.end);
    return listener_.trial;
}

void MappingResolver::try_epochs(const Piece& piece, Interval& interval) {
    const TrialResult united = walk(piece, interval, nullptr);
    if (!united.disputed) return;
    std::map<const AddressSpace*, TrialResult> trials;
    uint64_t most_runs = 0;
    for (const MappingEpoch& epoch : interval.epochs) {
        if (trials.contains(epoch.space)) continue;
        if (trials.size() == most_trials) return;
        TrialResult& trial = trials[epoch.space] = walk(piece, interval, epoch.space);
        trial.contradicted |= trial.unmapped && !united.unmapped;
        if (!trial.contradicted) most_runs = std::max(most_runs, trial.runs);
    }
    for (const MappingEpoch& epoch : interval.epochs) {
        const TrialResult& trial = trials[epoch.space];
        if (trial.contradicted || (trial.missing_code && trial.runs + convincing_runs <= most_runs)) continue;
        interval.candidates.push_back({&epoch, trial.path_hash});
    }
}

std::vector<SpaceChoice> MappingResolver::resolve(const Piece& piece) {
    const tracefile::Trace& trace = worker_.system.trace();
    const tracefile::Fragment& fragment = trace.fragments[piece.fragment];
    if (!worker_.system.processes().code_changes(fragment.begin, fragment.end)) return {};
    if (!BlockEngine::can_decode(trace.sources[piece.source])) return {};

    std::vector<Interval> intervals = find_intervals(piece);
    std::map<const Process*, const MappingEpoch*> bound;
    for (Interval& interval : intervals) {
        if (!interval.epochs.empty()) try_epochs(piece, interval);
        std::erase_if(interval.candidates,
                      [&](const auto& each) { return std::less()(each.epoch, bound[interval.process]); });
        if (!interval.candidates.empty()) bound[interval.process] = interval.candidates.front().epoch;
    }
    bound.clear();
    std::vector<SpaceChoice> choices;
    std::ranges::reverse(intervals);
    for (Interval& interval : intervals) {
        auto& candidates = interval.candidates;
        const MappingEpoch*& latest = bound[interval.process];
        std::erase_if(candidates, [&](const auto& each) { return latest != nullptr && each.epoch > latest; });
        if (!candidates.empty()) latest = candidates.back().epoch;
        const bool agree = !candidates.empty() && std::ranges::all_of(candidates, [&](const auto& each) {
            return each.path_hash == candidates.front().path_hash;
        });
        choices.push_back({interval.start.offset(), agree ? latest->space : nullptr});
    }
    std::ranges::reverse(choices);
    return choices;
}

}  // namespace cstrace::decode
