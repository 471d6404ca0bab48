#include "decode/driver/event_emitter.h"

#include <algorithm>

namespace cstrace::decode {
namespace {

std::string_view exception_name(const tracefile::Source& source, uint16_t number) {
    using tracefile::Core;
    using Names = std::array<std::string_view, 16>;
    static constexpr Names etmv4{"reset",
                                 "debug halt",
                                 "system call",
                                 "trap",
                                 "system error",
                                 "",
                                 "instruction debug",
                                 "data debug",
                                 "",
                                 "",
                                 "alignment fault",
                                 "instruction fault",
                                 "data fault",
                                 "",
                                 "IRQ",
                                 "FIQ"};
    static constexpr Names etmv3{"",
                                 "debug halt",
                                 "secure monitor call",
                                 "hypervisor entry",
                                 "asynchronous abort",
                                 "Jazelle or ThumbEE",
                                 "",
                                 "",
                                 "reset",
                                 "undefined instruction",
                                 "system call",
                                 "instruction fault",
                                 "data fault",
                                 "",
                                 "IRQ",
                                 "FIQ"};
    const bool m_profile = source.core == Core::v7m || source.core == Core::v8m || source.core == Core::v8_1m;
    const Names& names = is_etmv4_family(source.protocol) ? etmv4 : etmv3;
    return m_profile || number >= names.size() || names[number].empty() ? "exception" : names[number];
}

}  // namespace

void Workspace::add_gap(const Gap& gap) {
    ++gaps[gap];
    sink.on_gap(gap);
}

void Workspace::add_lasting_gap(const Gap& gap) {
    uint64_t*& count = lasting_gaps_[&gap];
    if (count == nullptr) count = &gaps[gap];
    ++*count;
    sink.on_gap(gap);
}

Reporter::Reporter(Workspace& workspace, const Piece& piece, std::vector<Ruling> rulings)
    : workspace_(workspace), piece_(piece), rulings_(std::move(rulings)), restarted_(piece.first) {}

void Reporter::set_context(const CoreState& core, size_t offset) {
    static const Gap never_reported{GapCause::missing_code};
    static const AddressSpace not_wanted(never_reported);

    const Running running = workspace_.machine.running(piece_.source, piece_.fragment, core);
    context_ = {piece_.source, &running.task->thread, core.exception_level};
    visible_ = workspace_.all_processes || running.task->process->in_workload;
    has_news_ = true;
    // The kernel's path must be followed even for other processes, since it leads into ours.
    space_ = visible_ || core.exception_level != 0 ? running.space : &not_wanted;
    if (visible_ && !running.disputed_eras.empty()) {
        const auto after = std::ranges::upper_bound(rulings_, offset, {}, &Ruling::offset);
        if (after != rulings_.begin() && (after - 1)->space != nullptr) space_ = (after - 1)->space;
    }
}

void Reporter::announce() {
    has_news_ = false;
    if (std::exchange(workspace_.announced, context_) != context_) workspace_.sink.on_context(context_);
    if (std::exchange(restarted_, false)) workspace_.sink.on_restart();
}

// The restart is held back, so that it goes to the thread that runs next.
void Reporter::restart() {
    if (!muted_) restarted_ = has_news_ = true;
}

void Reporter::exception(uint16_t number, std::optional<uint64_t> preferred_return) {
    lost_in_ = nullptr;
    if (!begin_event()) return;
    Exception event{number, exception_name(source(), number), preferred_return.has_value()};
    if (preferred_return) event.preferred_return = space_->at(*preferred_return).location;
    workspace_.sink.on_exception(event);
}

void Reporter::timestamp(uint64_t ticks) {
    if (begin_event()) workspace_.sink.on_timestamp(ticks);
}

void Reporter::cycles(uint32_t elapsed) {
    if (begin_event()) workspace_.sink.on_cycles(elapsed, last_run_);
}

void Reporter::impossible_path(const Binary& binary) {
    if (!begin_event()) return;
    workspace_.add_gap({GapCause::wrong_code, binary.path, "the trace takes a path that this code does not allow"});
}

void Reporter::lost(const Gap& gap) {
    if (muted_) return;
    begin_event();
    workspace_.add_gap(gap);
}

}  // namespace cstrace::decode
