#include "decode/memory/traced_system.h"

#include <algorithm>
#include <bit>

#include "decode/memory/names.h"
#include "decode/stream/pieces.h"

namespace cstrace::decode {
namespace {

const Gap not_dumped{GapCause::missing_code, no_dump_name, "no dump or --image covers those addresses"};
const Gap guest_kernel{GapCause::missing_code, "[guest kernel]", "EL1 belongs to a virtual machine on this host"};
const AddressSpace guest_space(guest_kernel);

// With the kernel at EL2, Linux keeps the thread ID in CONTEXTIDR_EL2, which is traced in place of the VMID.
bool thread_id_is_vmid(const tracefile::Source& source) {
    constexpr uint32_t vmid = etm::config::vmid | etm::config::vmid_is_context_id;
    return is_etmv4_family(source.protocol) && !source.memory && (source.registers.config & vmid) != 0;
}

bool trace_starts_at_el2(const tracefile::Trace& trace) {
    PieceCutter cutter(trace, {.window = 64 << 10});
    for (Batch batch; cutter.account().bytes < (1 << 20) && cutter.next(batch);) {
        for (const Piece& piece : batch.pieces()) {
            if (!has_plain_packets(*piece.unit)) continue;
            PacketReader reader(*piece.unit, piece.bytes(), piece.start.sync);
            for (PacketKind kind{}; kind != PacketKind::end && kind != PacketKind::unknown;) {
                kind = reader.next().kind;
                if (reader.pe().exception_level == 2) return true;
            }
        }
    }
    return false;
}

// Linux traces EL2 only when it runs there itself.
bool kernel_is_at_el2(const tracefile::Trace& trace) {
    if (trace.origin.kernel_el) return trace.origin.kernel_el == 2;
    return std::ranges::any_of(trace.sources, thread_id_is_vmid) ||
           (trace.origin.traces_kernel && trace.memories.empty() && trace_starts_at_el2(trace));
}

uint8_t memory_space(const PeContext& pe) {
    namespace space = tracefile::space;
    if (pe.exception_level == 3) return space::el3;
    if (pe.exception_level == 2) return pe.secure ? space::el2_secure : space::el2;
    return pe.secure ? space::el1_secure : space::el1_non_secure;
}

}  // namespace

TracedSystem::TracedSystem(const tracefile::Trace& trace, disasm::SearchPaths paths)
    : trace_(trace),
      library_(trace, std::move(paths)),
      processes_(trace, library_),
      kernel_at_el2_(kernel_is_at_el2(trace)),
      losses_(trace.losses) {
    for (const std::vector<tracefile::Dump>& dumps : trace.memories) {
        std::vector spaces(std::popcount(tracefile::space::any), RegionHistory::Builder(not_dumped));
        for (const tracefile::Dump& dump : dumps) {
            for (const Region& region : library_.load(dump, losses_)) {
                for (size_t bit = 0; bit < spaces.size(); ++bit) {
                    if ((dump.spaces >> bit & 1) != 0) spaces[bit].insert(region);
                }
            }
        }
        memories_.emplace_back(spaces.begin(), spaces.end());
    }
}

const Task& TracedSystem::task(size_t source, const tracefile::Fragment& fragment, const PeContext& pe) const {
    const std::optional<uint32_t> traced = thread_id_is_vmid(trace_.sources[source]) ? pe.vmid : pe.context_id;
    // A trace unit may send an ID of 0 where the kernel never set one.
    const int32_t tid =
        traced.value_or(0) != 0 ? static_cast<int32_t>(*traced) : fragment.tid.value_or(traced ? 0 : -1);
    return tid == 0 || tid == -1 ? processes_.nameless_task(source, tid) : processes_.task(tid, fragment.end);
}

std::vector<const AddressSpace*> TracedSystem::spaces_of(const Context& context) const {
    std::vector<const AddressSpace*> spaces;
    if (const std::optional<size_t> memory = trace_.sources[context.source].memory) {
        for (const AddressSpace& space : memories_[*memory]) spaces.push_back(&space);
        return spaces;
    }
    const Process& process =
        context.exception_level != 0 ? processes_.kernel() : processes_.process_of(*context.thread);
    for (const MappingEpoch& epoch : process.epochs) spaces.push_back(epoch.space);
    std::ranges::reverse(spaces);
    return spaces;
}

Running TracedSystem::running(size_t source, size_t fragment_index, const PeContext& pe) const {
    const tracefile::Fragment& fragment = trace_.fragments[fragment_index];
    const Task& current = task(source, fragment, pe);
    if (const std::optional<size_t> memory = trace_.sources[source].memory) {
        return {&current, &memories_[*memory][std::countr_zero(memory_space(pe))]};
    }
    if (pe.exception_level == 1 && kernel_at_el2_) return {&current, &guest_space};
    const Process& process = pe.exception_level != 0 ? processes_.kernel() : *current.process;
    const std::span<const MappingEpoch> epochs = process.epochs_during(fragment.begin, fragment.end);
    const Processes::Union united = processes_.unite(epochs);
    return {&current, united.space, united.resolvable ? epochs : std::span<const MappingEpoch>()};
}

}  // namespace cstrace::decode
