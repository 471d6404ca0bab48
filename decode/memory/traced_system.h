#pragma once

#include <array>
#include <vector>

#include "decode/memory/processes.h"
#include "decode/stream/packets.h"

namespace cstrace::decode {

// Who is running, and what code they can see.
struct Running {
    const Task* task = nullptr;
    const AddressSpace* space = nullptr;
    // Not empty if the fragment spans epochs of the task's process that put different code at one address.
    std::span<const MappingEpoch> disputed_epochs;
};

// The traced machine's software: its processes and kernel, or a snapshot's memories. Thread-safe.
class TracedSystem {
public:
    TracedSystem(const tracefile::Trace& trace, disasm::SearchPaths paths);

    Running running(size_t source, size_t fragment, const PeContext& pe) const;
    // Every space that the context's thread may have seen at its exception level, the latest first.
    std::vector<const AddressSpace*> spaces_of(const Context& context) const;

    const tracefile::Trace& trace() const { return trace_; }
    const Processes& processes() const { return processes_; }
    const CodeLibrary& library() const { return library_; }
    // The gaps that belong to no fragment.
    const std::vector<Gap>& losses() const { return losses_; }

private:
    const Task& task(size_t source, const tracefile::Fragment& fragment, const PeContext& pe) const;

    const tracefile::Trace& trace_;
    CodeLibrary library_;
    Processes processes_;
    bool kernel_at_el2_;
    std::vector<std::vector<AddressSpace>> memories_;  // one space for each bit of tracefile::space
    std::vector<Gap> losses_;
};

}  // namespace cstrace::decode
