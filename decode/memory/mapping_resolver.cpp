#include "decode/memory/mapping_resolver.h"

#include <algorithm>
#include <map>

#include "decode/block/engine.h"

namespace cstrace::decode {
namespace {

// Past this many different address spaces in one fragment, the disputed code stays a gap.
constexpr size_t most_trials = 64;
// Missing code contradicts no trace, so a trial that meets some always fits. Such a trial is dropped when another one
// explains this many more blocks, which does not happen by chance.
constexpr uint64_t convincing_runs = 32;

}  // namespace

// Trace of one thread, during which its process cannot have replaced any code.
struct MappingResolver::Interval {
    PacketReader start;
    size_t end = 0;
    const Process* process = nullptr;
    std::span<const MappingEpoch> epochs;  // those that the fragment spans; empty if their code never conflicts

    // An epoch whose code fits the interval.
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
    ++trial.gaps;
    if (gap.cause == GapCause::ambiguous_mapping) ++trial.ambiguous_gaps;
    if (Processes::is_unmapped(gap)) ++trial.unmapped_gaps;
}

// Each entry to EL0 after a system call, or by another thread, begins an interval. The interval starts just after the
// P0 element before that context packet, so that a trial walk sees the address and the context of the entry.
std::vector<MappingResolver::Interval> MappingResolver::find_intervals(const Piece& piece) const {
    const TracedSystem& system = worker_.system;
    PacketReader reader(*piece.unit, piece.bytes(), piece.start.sync);
    PacketReader after_p0 = reader;
    std::vector<Interval> intervals;
    const Task* task = nullptr;  // that of the open interval; null if the next entry to EL0 begins another
    for (;;) {
        const size_t offset = reader.offset();
        const ParsedPacket packet = reader.next_or_resync();
        if (packet.kind == PacketKind::end) break;
        if (packet.breaks_off()) {
            if (!intervals.empty()) intervals.back().end = std::min(intervals.back().end, offset);
            after_p0 = reader;
            task = nullptr;
            continue;
        }
        if (packet.has_context && reader.pe().exception_level == 0) {
            const Running running = system.running(piece.source, piece.fragment, reader.pe());
            if (std::exchange(task, running.task) != running.task) {
                if (!intervals.empty()) intervals.back().end = std::min(intervals.back().end, after_p0.offset());
                intervals.push_back({after_p0, piece.bytes().size(), task->process, running.disputed_epochs});
            }
        }
        if (packet.is_system_call()) task = nullptr;
        if (packet.is_p0()) after_p0 = reader;
    }
    return intervals;
}

MappingResolver::TrialResult MappingResolver::walk(const Piece& piece, const Interval& interval,
                                                   const AddressSpace* space) {
    listener_.trial = {};
    EventEmitter emitter(worker_, piece, {{0, space}});
    listener_.trial.fits = BlockEngine(emitter, interval.start).run(interval.end);
    return listener_.trial;
}

void MappingResolver::find_candidates(const Piece& piece, Interval& interval) {
    const TrialResult united = walk(piece, interval, nullptr);
    if (united.ambiguous_gaps == 0) return;
    // Two libraries that take turns at one address make many epochs, but only two different address spaces.
    const auto key_of = [](const MappingEpoch& epoch) {
        return epoch.space->history()->fingerprint(epoch.space->version());
    };
    std::map<uint64_t, TrialResult> trials;
    uint64_t most_runs = 0;
    for (const MappingEpoch& epoch : interval.epochs) {
        if (trials.contains(key_of(epoch))) continue;
        if (trials.size() == most_trials) return;
        TrialResult& trial = trials[key_of(epoch)] = walk(piece, interval, epoch.space);
        // Code ran at an address that some epoch maps and this one does not.
        if (trial.unmapped_gaps > 0 && united.unmapped_gaps == 0) trial.fits = false;
        if (trial.fits) most_runs = std::max(most_runs, trial.runs);
    }
    for (const MappingEpoch& epoch : interval.epochs) {
        const TrialResult& trial = trials[key_of(epoch)];
        if (!trial.fits || (trial.gaps > 0 && trial.runs + convincing_runs <= most_runs)) continue;
        interval.candidates.push_back({&epoch, trial.path_hash});
    }
}

// Drops each candidate that is older than every candidate of an earlier interval of its process, or newer than every
// candidate of a later one.
void MappingResolver::keep_time_order(std::vector<Interval>& intervals) {
    std::map<const Process*, const MappingEpoch*> oldest_possible;
    for (Interval& interval : intervals) {
        const MappingEpoch*& oldest = oldest_possible[interval.process];
        std::erase_if(interval.candidates, [&](const auto& each) { return oldest != nullptr && each.epoch < oldest; });
        if (!interval.candidates.empty()) oldest = interval.candidates.front().epoch;
    }
    std::map<const Process*, const MappingEpoch*> newest_possible;
    for (size_t index = intervals.size(); index-- > 0;) {
        Interval& interval = intervals[index];
        const MappingEpoch*& newest = newest_possible[interval.process];
        std::erase_if(interval.candidates, [&](const auto& each) { return newest != nullptr && each.epoch > newest; });
        if (!interval.candidates.empty()) newest = interval.candidates.back().epoch;
    }
}

std::vector<SpaceChoice> MappingResolver::resolve(const Piece& piece) {
    const tracefile::Trace& trace = worker_.system.trace();
    const tracefile::Fragment& fragment = trace.fragments[piece.fragment];
    if (!worker_.system.processes().code_changes(fragment.begin, fragment.end)) return {};
    if (!BlockEngine::can_decode(*piece.unit)) return {};

    if (worker_.blocks.are_mostly_copies()) worker_.clear_blocks();
    std::vector<Interval> intervals = find_intervals(piece);
    for (Interval& interval : intervals) {
        if (!interval.epochs.empty()) find_candidates(piece, interval);
    }
    keep_time_order(intervals);

    std::vector<SpaceChoice> choices;
    choices.reserve(intervals.size());
    for (const Interval& interval : intervals) {
        const std::vector<Interval::Candidate>& candidates = interval.candidates;
        const bool one_path = !candidates.empty() && std::ranges::all_of(candidates, [&](const auto& each) {
            return each.path_hash == candidates.front().path_hash;
        });
        choices.push_back({interval.start.offset(), one_path ? candidates.back().epoch->space : nullptr});
    }
    return choices;
}

}  // namespace cstrace::decode
