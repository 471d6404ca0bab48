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

struct Settler::Stretch {
    PacketReader start;
    size_t end = 0;
    const Process* process = nullptr;
    std::span<const Era> eras;  // empty if nothing is in dispute

    struct Candidate {
        const Era* era;
        uint64_t path_hash;
    };
    std::vector<Candidate> candidates;  // oldest first
};

void Settler::Witness::on_run(const Block& block, bool /*taken*/) {
    const auto binary = reinterpret_cast<uintptr_t>(block.start.binary);
    evidence.path_hash = (evidence.path_hash ^ binary ^ block.start.address << 20) * 0x100000001b3;
    ++evidence.runs;
}

void Settler::Witness::on_gap(const Gap& gap) {
    evidence.path_hash = (evidence.path_hash ^ reinterpret_cast<uintptr_t>(&gap)) * 0x100000001b3;
    evidence.disputed |= gap.cause == GapCause::ambiguous_mapping;
    evidence.unmapped |= Processes::is_no_code(gap);
    evidence.missing_code = true;
}

// A stretch starts after the last instructions before user code that follows a system call or another thread.
std::vector<Settler::Stretch> Settler::find_stretches(const Piece& piece) const {
    const Machine& machine = workspace_.machine;
    PacketReader reader(machine.trace().sources[piece.source], piece.bytes(), piece.start.sync);
    PacketReader after_instructions = reader;
    std::vector<Stretch> stretches;
    const Task* task = nullptr;
    for (;;) {
        const size_t offset = reader.offset();
        const ParsedPacket packet = reader.next_or_resync();
        if (packet.kind == PacketKind::end) break;
        if (packet.breaks_off()) {
            if (!stretches.empty()) stretches.back().end = std::min(stretches.back().end, offset);
            after_instructions = reader;
            task = nullptr;
            continue;
        }
        if (packet.has_context && reader.core().exception_level == 0) {
            const Running running = machine.running(piece.source, piece.fragment, reader.core());
            if (std::exchange(task, running.task) != running.task) {
                if (!stretches.empty())
                    stretches.back().end = std::min(stretches.back().end, after_instructions.offset());
                stretches.push_back({after_instructions, piece.bytes().size(), task->process, running.disputed_eras});
            }
        }
        if (packet.kind == PacketKind::exception && packet.exception == Exception::call) task = nullptr;
        if (packet.moves_on()) after_instructions = reader;
    }
    return stretches;
}

Settler::Evidence Settler::walk(const Piece& piece, const Stretch& stretch, const AddressSpace* space) {
    witness_.evidence = {};
    Reporter reporter(workspace_, piece, {{0, space}});
    witness_.evidence.contradicted = !BlockEngine(reporter, stretch.start).run(stretch.end);
    return witness_.evidence;
}

void Settler::try_eras(const Piece& piece, Stretch& stretch) {
    const Evidence united = walk(piece, stretch, nullptr);
    if (!united.disputed) return;
    std::map<const AddressSpace*, Evidence> trials;
    uint64_t most_runs = 0;
    for (const Era& era : stretch.eras) {
        if (trials.contains(era.space)) continue;
        if (trials.size() == most_trials) return;
        Evidence& trial = trials[era.space] = walk(piece, stretch, era.space);
        trial.contradicted |= trial.unmapped && !united.unmapped;
        if (!trial.contradicted) most_runs = std::max(most_runs, trial.runs);
    }
    for (const Era& era : stretch.eras) {
        const Evidence& trial = trials[era.space];
        if (trial.contradicted || (trial.missing_code && trial.runs + convincing_runs <= most_runs)) continue;
        stretch.candidates.push_back({&era, trial.path_hash});
    }
}

std::vector<Ruling> Settler::settle(const Piece& piece) {
    const tracefile::Trace& trace = workspace_.machine.trace();
    const tracefile::Fragment& fragment = trace.fragments[piece.fragment];
    if (!workspace_.machine.processes().code_changes(fragment.begin, fragment.end)) return {};
    if (!BlockEngine::can_decode(trace.sources[piece.source])) return {};

    std::vector<Stretch> stretches = find_stretches(piece);
    std::map<const Process*, const Era*> bound;
    for (Stretch& stretch : stretches) {
        if (!stretch.eras.empty()) try_eras(piece, stretch);
        std::erase_if(stretch.candidates,
                      [&](const auto& each) { return std::less()(each.era, bound[stretch.process]); });
        if (!stretch.candidates.empty()) bound[stretch.process] = stretch.candidates.front().era;
    }
    bound.clear();
    std::vector<Ruling> rulings;
    std::ranges::reverse(stretches);
    for (Stretch& stretch : stretches) {
        auto& candidates = stretch.candidates;
        const Era*& latest = bound[stretch.process];
        std::erase_if(candidates, [&](const auto& each) { return latest != nullptr && each.era > latest; });
        if (!candidates.empty()) latest = candidates.back().era;
        const bool agree = !candidates.empty() && std::ranges::all_of(candidates, [&](const auto& each) {
            return each.path_hash == candidates.front().path_hash;
        });
        rulings.push_back({stretch.start.offset(), agree ? latest->space : nullptr});
    }
    std::ranges::reverse(rulings);
    return rulings;
}

}  // namespace cstrace::decode
