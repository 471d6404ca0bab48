#include "decode/opencsd/engine.h"

#include <fmt/format.h>

#include <algorithm>

namespace cstrace::decode {
namespace {

using disasm::Flow;
using disasm::Isa;

Isa isa_of(ocsd_isa isa) { return isa == ocsd_isa_aarch64 ? Isa::a64 : isa == ocsd_isa_arm ? Isa::a32 : Isa::t32; }

disasm::Branch last_instruction_of(const ocsd_generic_trace_elem& range) {
    switch (range.last_i_type) {
    case OCSD_INSTR_BR:
    case OCSD_INSTR_BR_INDIRECT: break;
    case OCSD_INSTR_OTHER: return {};
    case OCSD_INSTR_WFI_WFE: return {Flow::wait};
    default: return {Flow::barrier};
    }
    disasm::Branch branch{Flow::jump, range.last_i_type == OCSD_INSTR_BR_INDIRECT, range.last_instr_cond != 0};
    switch (range.last_i_subtype) {
    case OCSD_S_INSTR_BR_LINK: branch.flow = Flow::call; break;
    case OCSD_S_INSTR_V8_RET:
    case OCSD_S_INSTR_V7_IMPLIED_RET: branch.flow = Flow::function_return; break;
    case OCSD_S_INSTR_V8_ERET: branch.flow = Flow::exception_return; break;
    default: break;
    }
    return branch;
}

// The return address of an M-profile exception that is taken as another returns, with no instruction between them.
constexpr uint64_t tail_chain = 0xfffffffe;

// The start of the T32 instruction in `span` that holds `address`.
uint64_t t32_start_of(const Span& span, uint64_t address) {
    for (uint64_t start = span.start;;) {
        const Bytes code = span.space->at(start).bytes;
        const uint64_t next = start + (code.size() < 2 ? 2 : disasm::t32_size(load<uint16_t>(code.data())));
        if (next > address) return start;
        start = next;
    }
}

// Older OpenCSD runs through branches that it does not know, so it is shown ones that trace alike.
void disguise_new_branches(std::span<uint8_t> code) {
    for (size_t at = 0; at + 4 <= code.size(); at += 4) {
        auto word = load<uint32_t>(code.data() + at);
        if (disasm::a64::is_pauth_lr_return(word)) {
            word = 0xd65f03c0;  // RET
        } else if (disasm::a64::is_texit(word)) {
            word = 0xd69f03e0;  // ERET
        } else if (disasm::a64::is_compare_and_branch(word)) {
            word = 0x54000000 | (disasm::a64::relative(word, 5, 9, 0) / 4 & 0x7ffff) << 5;  // B.EQ
        } else [[likely]] {
            continue;
        }
        std::memcpy(code.data() + at, &word, sizeof word);
    }
}

}  // namespace

OpenCsdEngine::OpenCsdEngine(EventEmitter& emitter, SplitPoint start)
    : emitter_(emitter),
      source_(emitter.source()),
      trace_(emitter.piece().bytes()),
      reports_from_(start.offset),
      offset_(start.sync),
      padding_start_(as_text(trace_).find_last_not_of('\0') + 1),
      checks_packets_(traces_every_target(source_)),
      tree_(source_, OpenCsdTree::Depth::instructions, *this) {
    emitter_.forget_context();
    emitter_.set_muted(false);
    if (!tree_.usable()) {
        emitter_.lost({GapCause::unsupported, source_.sink,
                       "no OpenCSD version decodes data trace or conditional-instruction trace"});
    }
}

void OpenCsdEngine::run(size_t end) {
    while (tree_.usable() && offset_ < end) {
        const std::optional<size_t> failed_at = tree_.feed(offset_, trace_.subspan(offset_, end - offset_));
        if (!failed_at) {
            offset_ = end;
            if (end == trace_.size() && emitter_.piece().last) finish();
            return;
        }
        if (tree_.crashed()) return report_crash();
        emitter_.set_muted(*failed_at < reports_from_);
        if (const std::optional<size_t> packet = tree_.halted_at(); !packet || *packet < padding_start_)
            report_bad_packet(packet);
        forget_state();
        tree_.reset();
        offset_ = find_sync(trace_, std::max(*failed_at, offset_ + 1), source_.protocol);
    }
}

void OpenCsdEngine::report_crash() {
    emitter_.set_muted(false);
    emitter_.lost({GapCause::decoder_crash, source_.sink});
    emitter_.forget_context();
}

// Whether the trace ends inside a packet, as it does wherever a sink stopped at a fixed size.
bool OpenCsdEngine::ends_inside_packet() const {
    PacketReader reader(source_, trace_, std::min(last_sync(), trace_.size()));
    reader.skip_valid_packets(trace_.size());
    return reader.is_cut_short();
}

size_t OpenCsdEngine::last_sync() const { return as_text(trace_).rfind(as_text(etm::alignment_sync)); }

// OpenCSD tells of a bad packet only when another follows, so one more is sent after the end.
void OpenCsdEngine::finish() {
    tree_.end_of_trace();
    if (tree_.crashed()) return report_crash();
    if (has_plain_packets(source_) && last_element_ < padding_start_) {
        if (ends_inside_packet()) return emitter_.lost({GapCause::cut_packet, source_.sink});
        finished_ = true;
        if (tree_.feed(trace_.size(), etm::alignment_sync)) on_lost_sync(0, UNSYNC_BAD_PACKET);
    }
}

size_t OpenCsdEngine::read_code(uint64_t address, std::span<uint8_t> into) {
    // With the wrong code, the walk to an exception's address can run on to the end of the binary.
    constexpr size_t longest_walk = 256 << 10;
    read_since_element_ += into.size();
    if (emitter_.space() == nullptr || read_since_element_ > longest_walk) return 0;
    if (const std::optional<uint64_t> stop = m_profile_return(); stop && (*stop == tail_chain || address > *stop))
        return 0;
    size_t filled = 0;
    while (filled < 4) {
        const Bytes code = emitter_.space()->at(address + filled).bytes;
        if (code.empty()) break;
        const size_t size = std::min(code.size(), into.size() - filled);
        std::memcpy(into.data() + filled, code.data(), size);
        filled += size;
    }
    if (aarch64_) {
        disguise_new_branches(into.first(filled));
    } else if (filled == 2 && disasm::t32_size(load<uint16_t>(into.data())) == 2) {
        into[filled++] = 0;  // the library wants four bytes even of a final 16-bit instruction
        into[filled++] = 0;
    }
    return filled;
}

void OpenCsdEngine::on_element(size_t offset, const ocsd_generic_trace_elem& element) {
    emitter_.set_muted(offset < reports_from_);
    last_element_ = offset;
    read_since_element_ = 0;
    const bool has_context = emitter_.space() != nullptr;
    switch (element.elem_type) {
    case OCSD_GEN_TRC_ELEM_PE_CONTEXT: on_context(offset, element); break;
    case OCSD_GEN_TRC_ELEM_INSTR_RANGE:
        if (has_context) on_range(offset, element);
        break;
    case OCSD_GEN_TRC_ELEM_EXCEPTION:
        if (has_context) on_exception(element);
        break;
    case OCSD_GEN_TRC_ELEM_ADDR_NACC:
        if (has_context) on_missing_code(offset, element.st_addr);
        break;
    case OCSD_GEN_TRC_ELEM_I_RANGE_NOPATH:
        forget_position();
        emitter_.lost({GapCause::unsupported, "Q elements", "they count instructions and leave out the path"});
        break;
    case OCSD_GEN_TRC_ELEM_TRACE_ON:
        forget_position();
        if (element.trace_on_reason == TRACE_ON_OVERFLOW && !overflow_reported_) {
            emitter_.lost({GapCause::overflow, source_.sink});
        }
        overflow_reported_ = false;
        emitter_.trace_on();
        break;
    case OCSD_GEN_TRC_ELEM_EO_TRACE:
        if (element.unsync_eot_info == UNSYNC_OVERFLOW && !overflow_reported_) on_lost_sync(offset, UNSYNC_OVERFLOW);
        break;
    case OCSD_GEN_TRC_ELEM_NO_SYNC: on_lost_sync(offset, element.unsync_eot_info); break;
    case OCSD_GEN_TRC_ELEM_ADDR_UNKNOWN:
    case OCSD_GEN_TRC_ELEM_MEMTRANS: forget_position(); break;
    case OCSD_GEN_TRC_ELEM_TIMESTAMP: emitter_.timestamp(element.timestamp); break;
    case OCSD_GEN_TRC_ELEM_CYCLE_COUNT: emitter_.cycles(element.cycle_count); break;
    default: break;
    }
}

void OpenCsdEngine::on_context(size_t offset, const ocsd_generic_trace_elem& element) {
    const ocsd_pe_context& context = element.context;
    PeContext pe;
    pe.exception_level = context.el_valid != 0 ? std::max<int>(context.exception_level, 0) : 0;
    pe.secure = context.security_level == ocsd_sec_secure;
    pe.aarch64 = aarch64_ = context.bits64 != 0;
    if (context.ctxt_id_valid != 0) pe.context_id = context.context_id;
    if (context.vmid_valid != 0) pe.vmid = context.vmid;
    emitter_.set_context(pe, offset);
}

bool OpenCsdEngine::is_exception_at(size_t offset) const {
    return checks_packets_ && offset < trace_.size() && trace_[offset] == etm::header::exception;
}

// OpenCSD walks to an exception's return address through whatever is in the way. On the M profile that address need not
// lie ahead: it is `tail_chain` between two handlers, and is inside an LDM or STM that was interrupted.
std::optional<uint64_t> OpenCsdEngine::m_profile_return() const {
    return etm::is_m_profile(source_.core) ? tree_.exception_address() : std::nullopt;
}

void OpenCsdEngine::on_missing_code(size_t offset, uint64_t address) {
    if (const std::optional<uint64_t> stop = m_profile_return(); stop && is_exception_at(offset)) {
        if (*stop == tail_chain || resumes_at_) return;
    }
    arrive(address);
    const Gap& absence = *emitter_.space()->at(address).absence;
    is_exception_at(offset) ? emitter_.missing_up_to_exception(absence) : emitter_.missing(absence);
}

void OpenCsdEngine::on_range(size_t offset, const ocsd_generic_trace_elem& element) {
    const bool executed = element.last_instr_exec != 0;
    disasm::Branch last = last_instruction_of(element);
    Span span{emitter_.space(), element.st_addr, element.en_addr, isa_of(element.isa)};
    span.condition_failed = !executed && source_.protocol == tracefile::Protocol::etmv3 && !last.is_branch();
    // Before an exception, OpenCSD walks to the return address through whatever is in the way.
    const bool cut_short = is_exception_at(offset);
    if (const std::optional<uint64_t> stop = m_profile_return(); stop && cut_short) {
        if (*stop == tail_chain) return;
        if (span.start < *stop && *stop < span.end) {
            resumes_at_ = span.end = t32_start_of(span, *stop);
            last = {};
        }
    }
    arrive(span.start);
    while (span.start < span.end) {  // more than once only if the range runs from one dump into the next
        const SpanBlock& found = emitter_.blocks().of(span, last);
        if (found.block.size == 0) return;
        if (found.has_inner_branch || (cut_short && found.block.last.is_branch())) {
            previous_ = nullptr;
            emitter_.impossible_path(*found.block.start.binary);
            if (span.isa == Isa::a64) return;  // in AArch32, the library has the last word on what is a branch
        }
        previous_ = &found;
        previous_taken_ = executed && found.block.last.is_branch();
        previous_cut_short_ = cut_short;
        emitter_.run(found.block, previous_taken_);
        span.start += found.block.size;
    }
    if (previous_ != nullptr && !cut_short) check_atom(offset, previous_->block, previous_taken_);
    if (element.has_cc != 0) emitter_.cycles(element.cycle_count);
}

void OpenCsdEngine::check_atom(size_t offset, const Block& block, bool taken) {
    runs_of_packet_ = offset == std::exchange(last_atoms_, offset) ? runs_of_packet_ + 1 : 1;
    if (block.isa != Isa::t32 && !taken && !can_fall_through(block)) emitter_.impossible_path(*block.start.binary);
    // An address must follow an indirect branch. OpenCSD drops any atoms that come first, without a word.
    if (!checks_packets_ || !taken || !block.last.indirect || !is_atom_header(trace_[offset])) return;
    if (runs_of_packet_ == atoms_of(trace_[offset]).count) {
        if (offset + 1 == trace_.size() || !is_atom_header(trace_[offset + 1])) return;
        blamed_ = offset + 1;  // the fault is the next packet's
        emitter_.set_muted(blamed_ < reports_from_);
    }
    emitter_.impossible_path(*block.start.binary);
    forget_position();
}

void OpenCsdEngine::on_exception(const ocsd_generic_trace_elem& element) {
    std::optional<uint64_t> preferred_return;
    if (element.excep_ret_addr != 0) preferred_return = element.en_addr;
    if (resumes_at_) preferred_return = std::exchange(resumes_at_, std::nullopt);
    if (m_profile_return() == tail_chain) preferred_return.reset();
    if (checks_packets_ && preferred_return) {
        if (previous_ != nullptr && previous_cut_short_ &&
            element.exception_number == static_cast<uint16_t>(etm::Exception::call) &&
            previous_->block.isa == Isa::a64 && !previous_->ends_in_system_call) {
            emitter_.impossible_path(*previous_->block.start.binary);
        }
        arrive(*preferred_return);
    }
    forget_position();
    emitter_.exception(element.exception_number, preferred_return);
}

void OpenCsdEngine::on_lost_sync(size_t offset, unsync_info_t reason) {
    if (reason == UNSYNC_OVERFLOW) {
        emitter_.lost({GapCause::overflow, source_.sink});
        overflow_reported_ = true;
    } else if (reason == UNSYNC_BAD_PACKET && (offset < padding_start_ || finished_)) {
        report_bad_packet(offset - 1);  // the offset is that of the packet after the bad one
    } else if (reason == UNSYNC_DISCARD) {
        emitter_.lost({GapCause::unsynchronised, source_.sink, "speculative trace was discarded, or never committed"});
    }
    forget_state();
}

void OpenCsdEngine::report_bad_packet(std::optional<size_t> start) {
    const bool instrumentation = source_.protocol == tracefile::Protocol::ete && start && *start < trace_.size() &&
                                 trace_[*start] == etm::header::instrumentation;
    emitter_.lost(instrumentation
                      ? Gap{GapCause::unsupported, "instrumentation packets", "needs OpenCSD 1.4.0 or later"}
                      : Gap{GapCause::bad_packet, source_.sink});
}

void OpenCsdEngine::forget_state() {
    forget_position();
    emitter_.forget_context();
}

// Joins the previous run to whatever happens next, at `address`.
void OpenCsdEngine::arrive(uint64_t address) {
    if (previous_ == nullptr) return;
    const Block& from = std::exchange(previous_, nullptr)->block;
    if (previous_taken_ && !from.has_fixed_target()) {
        return emitter_.target(from, emitter_.space()->at(address).location);
    }
    const uint64_t expected = previous_taken_ ? from.target.runtime_address() : from.end() + from.start.bias;
    if (checks_packets_ && address != expected) emitter_.impossible_path(*from.start.binary);
}

}  // namespace cstrace::decode
