// The binaries that GDB is told of, and the memory that they hold.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/temporary_folder.h"
#include "decode/memory/traced_system.h"
#include "disasm/debugger_view.h"

namespace cstrace::gdbserver {

// An ELF file as GDB is to load it.
struct LoadedFile {
    std::string path;
    uint64_t bias = 0;
    uint64_t dynamic_section = 0;  // at run time
    bool is_dynamic_linker = false;
};

// Holds all the code that a process ever had, so that a breakpoint can be set before its library is loaded. Where an
// address was used twice, it holds what ran there last, until execution is found in the other.
class Modules {
public:
    // `contexts` are of one process. `system` must outlive this.
    Modules(const decode::TracedSystem& system, const std::vector<decode::Context>& contexts);

    // Makes sure that the location's code is what GDB has at its address. True if that changes the libraries.
    bool show(const decode::Context& context, const decode::Location& location);

    // The ELF files, each with its bias, whose addresses other code has for now.
    const std::set<std::pair<const decode::Binary*, uint64_t>>& displaced() const { return displaced_; }

    decode::Location locate(uint64_t address) const;
    // From `address` on, the bytes that are known for any moment of the trace.
    Bytes constants_at(uint64_t address) const;
    // As GDB will unwind from there.
    const disasm::UnwindRow& unwind_row(uint64_t address) const;
    // Where signal handlers return to.
    uint64_t signal_return() const { return signal_return_; }
    bool is_signal_return(uint64_t address) const;

    // The program first, and the helper library last.
    const std::vector<LoadedFile>& files();
    // A folder of links, for what GDB looks for by itself: debug files by build ID, and the dynamic linker by name.
    std::string make_search_folder();

private:
    // The part of a binary that one mapping holds.
    struct Module {
        uint64_t start = 0;
        const decode::Binary* binary = nullptr;  // with an image
        uint64_t bias = 0;
    };

    void adopt(const decode::AddressSpace& space);
    const Module* module_at(uint64_t address) const;
    const disasm::DebuggerView& view_of(const decode::Binary& binary) const;
    disasm::UnwindRow find_unwind_row(uint64_t address) const;
    std::string save(std::string_view name, Bytes bytes);

    const decode::TracedSystem& system_;
    std::map<uint64_t, Module> modules_;  // by end address
    std::set<std::pair<const decode::Binary*, uint64_t>> displaced_;
    mutable std::map<const disasm::Image*, disasm::DebuggerView> views_;
    std::vector<LoadedFile> files_;  // empty if out of date
    bool has_several_programs_ = false;
    mutable std::map<uint64_t, disasm::UnwindRow> unwind_rows_;  // a deep stack has few different ones
    uint64_t signal_return_;
    TemporaryFolder folder_;
    size_t files_saved_ = 0;
};

}  // namespace cstrace::gdbserver
