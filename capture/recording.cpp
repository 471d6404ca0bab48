#include "capture/recording.h"

#include "base/error.h"
#include "base/text.h"
#include "capture/emulator.h"

namespace cstrace::capture {
namespace {

void check_emulated_request(const RecordRequest& request) {
    const std::pair<bool, std::string_view> hardware_only[] = {{request.pid.has_value(), "-p"},
                                                               {request.everything, "-a"},
                                                               {!request.cpus.empty(), "-C"},
                                                               {request.kernel, "--kernel"},
                                                               {!request.filters.empty(), "--filter"},
                                                               {!request.sink.empty(), "--sink"},
                                                               {request.buffer_size.has_value(), "--buffer"},
                                                               {request.snapshot, "--snapshot"},
                                                               {request.cycles, "--cycles"},
                                                               {request.sysfs != "/sys", "--sysfs"}};
    for (const auto& [given, option] : hardware_only) {
        if (given) fail("{} needs trace hardware; --emulate records all of one command's user code", option);
    }
    if (request.command.empty()) fail("--emulate needs a program to run, as in `--emulate -- ./app`");
}

void check_request(const RecordRequest& request) {
    if (request.output.empty() || request.output == "-") fail("a recording needs a file; name one with -o");
    if (request.seconds == 0.0) fail("--duration must be more than 0");
    if (request.emulate) return check_emulated_request(request);
    if (!request.sysroot.empty()) fail("--sysroot applies only to --emulate");
    if (request.command.empty() && !request.pid && !request.everything && request.cpus.empty()) {
        fail("nothing to record; give a command after --, or -p PID, or -a");
    }
    if (request.pid && request.everything) fail("-p traces one process and -a traces all of them; choose one");
    if (request.lossless && request.snapshot) {
        fail("--lossless keeps all trace and --snapshot only the latest; choose one");
    }
    if (request.lossless && request.everything) {
        fail("--lossless pauses what it traces, which cannot be the whole machine; drop -a");
    }
}

}  // namespace

RecordResult record(const RecordRequest& request) {
    check_request(request);
    if (request.emulate) return record_emulated(request);
    fail("this machine has no CoreSight trace; `cstrace record --emulate` runs an AArch64 program under QEMU instead");
}

std::string closing_line(const RecordRequest& request, const RecordResult& result) {
    const std::string amount =
        fmt::format("{} of {}trace in {} written to {}", size_text(result.bytes), request.emulate ? "emulated " : "",
                    counted(result.fragments, "fragment"), request.output);
    if (result.gaps.empty()) return amount + "; nothing was lost";
    std::map<tracefile::GapCause, uint64_t> counts;
    for (const auto& [gap, count] : result.gaps) counts[gap.cause] += count;
    std::vector<std::string> causes;
    for (const auto& [cause, count] : counts) causes.push_back(fmt::format("{} x{}", name_of(cause), count));
    const tracefile::GapCause first = counts.begin()->first;
    const bool certain = counts.size() > 1 || first != tracefile::GapCause::driver_race;
    return fmt::format("{}; trace {} lost ({}). {}", amount, certain ? "was" : "may have been", join(causes, ", "),
                       remedy_for(first));
}

}  // namespace cstrace::capture
