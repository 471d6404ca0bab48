#include "capture/emulator/recorder.h"

#include "base/error.h"
#include "base/text.h"
#include "capture/emulator/drain_process.h"
#include "capture/emulator/exec/follower.h"
#include "capture/emulator/file.h"
#include "capture/process/run_control.h"
#include "capture/process/workload.h"

namespace cstrace::capture {
namespace {

// How the command that the user named is started.
struct FirstProgram {
    std::vector<std::string> words;
    bool is_emulated = false;  // if not, only following exec leads to anything to trace
    std::string sysroot;
};

FirstProgram plan_first_program(const std::vector<std::string>& command, const Launcher& launcher) {
    const std::optional<Executable> program = find_executable(::getpid(), find_program(command.at(0)));
    if (!program) return {command};
    if (program->machine == Executable::Machine::aarch32) {
        fail("--emulate traces AArch64 programs, and {} is a 32-bit Arm program; build one with aarch64-linux-gnu-gcc",
             program->path);
    }
    const Launcher::Treatment treatment = launcher.treatment_of(*program);
    if (treatment == Launcher::Treatment::substituted)
        return {launcher.substitute(*program, {command}).arguments, true};
    // A program that the user names is traced even if it lies in a native folder.
    const bool is_named = program->machine == Executable::Machine::aarch64 && program->script_words.empty();
    if (treatment == Launcher::Treatment::native && !is_named) return {command};
    return {launcher.emulate(*program, {command}).arguments, true, launcher.sysroot_for(*program)};
}

DrainJob plan_drain(const RecordRequest& request, const Emulation& emulation, const Qemu& qemu,
                    const FirstProgram& first, PartQueue* queue) {
    DrainJob job{request, queue, describe_emulation(emulation.timestamps)};
    job.start.facts = {{"emulator", qemu.program}};
    if (!first.sysroot.empty()) job.start.facts.emplace_back("sysroot", first.sysroot);
    return job;
}

std::string why_nothing_ran(const std::string& name, int status, const Launcher& launcher,
                            const DrainOutcome& outcome) {
    const std::string start = fmt::format("{} ended with status {}, and no AArch64 program was traced", name, status);
    if (!outcome.notes.empty()) return fmt::format("{}\n{}", start, join(outcome.notes, "\n"));
    if (!launcher.native_folders().empty()) {
        return fmt::format("{}; those that it starts from {} run untraced, and CSTRACE_NATIVE changes that list", start,
                           join(launcher.native_folders(), ", "));
    }
    return start + "; build the programs with aarch64-linux-gnu-gcc";
}

}  // namespace

RecordResult record_emulated(const RecordRequest& request, const Emulation& emulation, PartQueue* queue) {
    const std::string& name = request.target.command.at(0);
    const SharedChannel channel(emulation.timestamps);
    const Launcher launcher(find_qemu(emulation.qemu), channel.id(), emulation.sysroot);
    const FirstProgram first = plan_first_program(request.target.command, launcher);

    const auto parent = request.recording_folder ? HelperProcess::Parent::init : HelperProcess::Parent::this_process;
    auto [reports_in, reports_out] = HelperSocket::make_pair();
    DrainProcess drain(plan_drain(request, emulation, launcher.qemu(), first, queue), channel.get(),
                       std::move(reports_in), parent);
    ExecFollower follower(launcher, std::move(reports_out), parent);
    Workload workload(first.words, {}, [&] {
        if (!follower.follow_this_process() && !first.is_emulated) ::_exit(127);
    });
    follower.close_sockets();
    drain.command_started(workload.pid());

    RunControl control(&workload, std::nullopt, request.target.seconds);
    control.watch({drain.fd()});
    workload.start();
    try {
        while (control.wait(std::chrono::hours(1))) {
            drain.check();
            if (control.take_snapshot_request()) drain.request_snapshot();
        }
    } catch (const Error& error) {
        control.outlive_failure(error, request.warn);
        throw;
    }
    RecordResult result{.status = control.finish()};
    const DrainOutcome outcome = drain.command_ended(workload.pid(), workload.fatal_signal());
    result.notes = outcome.notes;
    result.bytes = outcome.trace_bytes;
    result.failure = outcome.why_unarmed;
    result.has_file = outcome.has_recording;
    if (outcome.has_recording) return result;

    if (first.is_emulated)
        fail("{} ended with status {} before it ran {}", launcher.qemu().program, workload.wait(), name);
    if (!outcome.why_not_followed.empty()) {
        fail(
            "cannot trace the programs that {} starts: {}\nMake cstrace the suite's runner, which needs neither ptrace "
            "nor seccomp: have the suite start each test with `cstrace record --emulate --quiet -o FOLDER/ --`, and "
            "then run `cstrace coverage FOLDER`",
            name, outcome.why_not_followed);
    }
    // A runner may be given a test that is only a script, and must not fail it.
    if (!request.recording_folder) fail("{}", why_nothing_ran(name, workload.wait(), launcher, outcome));
    return result;
}

}  // namespace cstrace::capture
