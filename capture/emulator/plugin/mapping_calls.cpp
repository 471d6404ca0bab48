#include "capture/emulator/plugin/mapping_calls.h"

#include <string_view>

namespace cstrace::capture::qemu {
namespace {

constexpr uint64_t end_of_pages(uint64_t start, uint64_t size) {
    return start + ((size + guest_page_size - 1) & ~(guest_page_size - 1));
}

// A compiler maps its jitdump file as executable only so that a recorder hears of it.
bool is_jitdump(std::string_view path) {
    return path.substr(path.rfind('/') + 1).starts_with("jit-") && path.ends_with(".dump");
}

void add_mapping(const SystemCall& call, uint64_t start, CodeMap& code, SlotWriter& writer) {
    const auto [hint, size, protection, flags, descriptor, offset] = call.arguments;
    const uint64_t end = end_of_pages(start, size);
    code.unmap(start, end);
    if ((flags & system_call::map_anonymous) != 0) return;
    const Backing backing = backing_of_descriptor(static_cast<int>(descriptor), start - offset);
    if (backing.path.empty()) return;
    code.memory().assign({start, end, backing});
    if ((protection & system_call::prot_exec) != 0 && is_jitdump(backing.path)) {
        code.announce(start, end, offset, backing.path.c_str(), writer);
    }
}

}  // namespace

void MappingCalls::on_entry(const SystemCall& call, CodeMap& code) {
    call_ = call;
    moving_.reset();
    const uint64_t start = call.arguments[0], end = end_of_pages(start, call.arguments[1]);
    if (call.number == system_call::mmap || start % guest_page_size != 0) return;
    if (call.number == system_call::mprotect) {  // as in the kernel, so that no mapping covers two segments
        code.memory().split(start);
        code.memory().split(end);
        return;
    }
    const MemoryMap::Range* old = code.memory().find(start);
    if (call.number == system_call::mremap && old != nullptr && old->value.kind == Backing::Kind::file) {
        moving_ = old->value;
    }
    code.unmap(start, end);
}

void MappingCalls::on_return(int64_t result, CodeMap& code, SlotWriter& writer) {
    const bool failed = result < 0;
    if (call_.number == system_call::mmap && !failed) add_mapping(call_, result, code, writer);
    if (call_.number != system_call::mremap) return;
    const uint64_t old_start = call_.arguments[0];
    const uint64_t start = failed ? old_start : result, end = end_of_pages(start, call_.arguments[failed ? 1 : 2]);
    if (!failed) code.unmap(start, end);
    if (!moving_ || end <= start) return;
    moving_->origin += start - old_start;
    code.memory().assign({start, end, *moving_});
}

}  // namespace cstrace::capture::qemu
