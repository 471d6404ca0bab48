// What `doctor` reports, and what `record` consults to turn a failure into its cause.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capture/host.h"
#include "capture/perf/kernel_event.h"
#include "capture/request.h"

namespace cstrace::capture {

enum class Verdict : uint8_t { ok, warning, failure };

struct Check {
    std::string name;  // stable, for scripts: "driver"
    Verdict verdict = Verdict::ok;
    std::string finding;
    std::string fix;  // empty if all is well

    // The finding, then the fix on a line of its own.
    std::string message() const { return fix.empty() ? finding : finding + "\n" + fix; }
};

bool none_failed(const std::vector<Check>& checks);

// Every check that applies, in the order in which to fix them. `tracers` is as from other_tracers().
std::vector<Check> run_checks(const Host& host, const std::vector<std::string>& tracers);

// Why the machine has no trace unit that Linux can use; nothing if it has one.
std::optional<Check> check_for_trace_units(const Host& host);
Check check_sinks_free(const Host& host, const std::vector<std::string>& tracers);

// What a recording asks the kernel's permission for.
struct Needs {
    bool kernel = false;
    bool cpu_wide = false;
    std::optional<pid_t> pid;  // of a process that we did not start
};

Needs needs_of(const Scope& scope);

Check check_permission(const Host& host, const Needs& needs);

// The real cause of an errno, and its fix, for events of any kind.
std::string explain_refusal(const Refusal& refusal, const Host& host, const Needs& needs);

}  // namespace cstrace::capture
