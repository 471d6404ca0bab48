#include "etm.h"

#include <algorithm>

namespace cstrace::board {
namespace {

constexpr unsigned trcprgctlr = 0x004, trcstatr = 0x00c, trcconfigr = 0x010, trctraceidr = 0x040, trcvictlr = 0x080,
                   trcviiectlr = 0x084, trcvissctlr = 0x088, trcidr2 = 0x1e8, trcacvr = 0x400, trcacatr = 0x480;
constexpr uint32_t idle_and_stable = 3;

}  // namespace

bool Etm::wants(unsigned exception_level, uint64_t address) const {
    if ((excluded_levels_ >> exception_level & 1) != 0) return false;
    return ranges_.empty() || std::any_of(ranges_.begin(), ranges_.end(), [&](const Range& range) {
               return (range.excluded_levels >> exception_level & 1) == 0 && range.first <= address &&
                      address <= range.last;
           });
}

etm::Context Etm::context(uint8_t exception_level, uint32_t contextidr_el1, uint32_t contextidr_el2) const {
    etm::Context context{exception_level};
    const unsigned vmid_bytes = etm::idr2::vmidsize.of(get(trcidr2));
    if ((config_ & etm::config::context_id) != 0) context.context_id = contextidr_el1;
    if ((config_ & etm::config::vmid) != 0 && vmid_bytes == 4) context.vmid = contextidr_el2;
    return context;
}

size_t Etm::drain() {
    const size_t size = encoder_.bytes().size();
    if (size > 0) send(0, get(trctraceidr) & 0x7f, encoder_.bytes());
    encoder_.clear();
    return size;
}

void Etm::flush() {
    encoder_.flush_atoms();
    drain();
}

void Etm::written(unsigned offset) {
    if (offset != trcprgctlr) return;
    const bool enabled = (get(trcprgctlr) & 1) != 0;
    if (enabled && !enabled_) enable();
    if (!enabled && enabled_) {
        flush();
        log() << "off" << std::endl;
    }
    enabled_ = enabled;
    set(trcstatr, enabled ? 0 : idle_and_stable);
}

void Etm::enable() {
    ++sessions_;
    config_ = get(trcconfigr);
    excluded_levels_ = get(trcvictlr) >> 20;  // EXLEVEL_NS
    ranges_.clear();
    std::ostream& line = log() << "on id=" << get(trctraceidr) << " configr=" << config_ << " victlr=" << get(trcvictlr)
                               << " viiectlr=" << get(trcviiectlr) << " vissctlr=" << get(trcvissctlr);
    for (unsigned pair = 0; pair < 8; ++pair) {
        if ((get(trcviiectlr) >> pair & 1) == 0) continue;
        ranges_.push_back(
            {get64(trcacvr + 16 * pair), get64(trcacvr + 16 * pair + 8), get(trcacatr + 16 * pair) >> 12});
        line << " range=" << ranges_.back().first << '-' << ranges_.back().last;
    }
    line << std::endl;
}

}  // namespace cstrace::board
