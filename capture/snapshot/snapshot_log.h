// Why each snapshot was saved, and whether there is room for another.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "capture/request.h"

namespace cstrace::capture {

// Whether a process that this signal kills has crashed. These are the ones that dump core.
bool is_crash(int signal);

// The occasions, as in "saved a snapshot: OCCASION". `signal` is 0 while it is not known.
std::string crash_occasion(pid_t pid, const std::string& name, int signal);
std::string trigger_occasion(const Trigger& trigger, pid_t tid, Duration call_time);

class SnapshotLog {
public:
    SnapshotLog(const Snapshot& snapshot, Announce announce) : snapshot_(snapshot), announce_(std::move(announce)) {}

    // `occasion` is empty for a signal from the user.
    void saved(uint64_t bytes, const std::string& occasion);
    // Counts a crash. Without a limit from the user, a worker that is restarted for ever must not fill the disk.
    bool has_room_for_crash() { return snapshot_.most || ++crashes_ <= usual_crash_limit; }
    void note_unsaved_crash(const std::string& occasion) const;
    // Announces what is worth knowing, and keeps it for the file.
    void note(const std::string& text);

    bool is_full() const { return snapshot_.most && saved_ >= *snapshot_.most; }
    // After a trigger has fired, the end of the run is of no interest.
    bool wants_end() const { return !is_full() && (!snapshot_.trigger || saved_ == 0); }
    // Says so if a trigger has never fired.
    void note_end();
    // For the file, since the last call.
    std::vector<std::string> take_notes() { return std::exchange(notes_, {}); }

private:
    static constexpr uint64_t usual_crash_limit = 10;

    const Snapshot& snapshot_;
    Announce announce_;
    uint64_t saved_ = 0;
    uint64_t crashes_ = 0;
    std::vector<std::string> notes_;
};

}  // namespace cstrace::capture
