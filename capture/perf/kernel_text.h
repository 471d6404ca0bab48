#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "capture/perf/kernel_event.h"
#include "tracefile/trace.h"

namespace cstrace::capture {

// The running kernel's code. It patches itself, so no file on disk holds what really runs.
class KernelText {
public:
    // Reads /proc/kallsyms and /proc/modules. Throws if they hide the addresses from this user.
    KernelText();

    // The kernel and each module, with their build IDs.
    const std::vector<tracefile::Mapping>& mappings() const { return mappings_; }
    const std::string& kallsyms() const { return kallsyms_; }
    // A function's address and size.
    std::optional<std::pair<uint64_t, uint64_t>> function(std::string_view name) const;

    // Linux patches calls of perf into its scheduler while any event follows a task, and takes them out a second
    // after the last has closed. This keeps them in, from now on.
    void hold_scheduler_hooks();
    // Writes kcore, kallsyms and modules as `perf record --kcore` does. Call it with the events open, since opening
    // them patches the kernel. It may add a mapping.
    void save(const std::string& directory);
    // Reads the kernel's own code again, and gives a gap if that is no longer what was saved. Modules are not compared.
    std::optional<tracefile::Gap> change_since_saving() const;

private:
    std::optional<uint64_t> address_of(std::string_view name) const;
    std::string function_at(uint64_t address) const;

    std::string kallsyms_;
    std::string modules_;
    std::vector<tracefile::Mapping> mappings_;
    std::string saved_text_;
    std::optional<KernelEvent> hooks_holder_;
};

}  // namespace cstrace::capture
