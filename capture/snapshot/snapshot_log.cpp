#include "capture/snapshot/snapshot_log.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "base/text.h"
#include "capture/durations.h"

namespace cstrace::capture {

bool is_crash(int signal) {
    constexpr std::array crashes{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS, SIGQUIT, SIGXCPU, SIGXFSZ};
    return std::ranges::count(crashes, signal) != 0;
}

std::string crash_occasion(pid_t pid, const std::string& name, int signal) {
    const std::string process =
        name.empty() ? fmt::format("process {}", pid) : fmt::format("process {} ({})", pid, printable(name));
    return signal == 0 ? process + " is dumping core"
                       : fmt::format("{} crashed with SIG{}", process, ::sigabbrev_np(signal));
}

std::string trigger_occasion(const Trigger& trigger, pid_t tid, Duration call_time) {
    if (!trigger.slower_than) return fmt::format("thread {} called {}", tid, trigger.function);
    return fmt::format("a call of {} took {} in thread {}", trigger.function, duration_text(call_time), tid);
}

void SnapshotLog::saved(uint64_t bytes, const std::string& occasion) {
    ++saved_;
    announce_(fmt::format("saved a snapshot of {}{}{}", size_text(bytes), occasion.empty() ? "" : ": ", occasion));
    if (!occasion.empty()) notes_.push_back(fmt::format("snapshot {}: {}", saved_, occasion));
}

void SnapshotLog::note_unsaved_crash(const std::string& occasion) const {
    announce_(fmt::format("{}; only the first {} crashes are saved, unless --max-snapshots says otherwise", occasion,
                          usual_crash_limit));
}

void SnapshotLog::note(const std::string& text) {
    announce_(text);
    notes_.push_back(text);
}

void SnapshotLog::note_end() {
    const std::optional<Trigger>& trigger = snapshot_.trigger;
    if (!trigger || saved_ != 0) return;
    note(fmt::format("no call of {} was seen{}, so the snapshot is of the end of the run", trigger->function,
                     trigger->slower_than ? " to take " + duration_text(*trigger->slower_than) : ""));
}

}  // namespace cstrace::capture
