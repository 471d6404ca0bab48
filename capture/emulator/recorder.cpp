#include "capture/emulator/recorder.h"

#include <sys/shm.h>

#include "base/error.h"
#include "base/text.h"
#include "capture/emulator/command.h"
#include "capture/emulator/drain.h"
#include "capture/emulator/file.h"
#include "capture/perf/side_band.h"
#include "capture/process/run_control.h"
#include "capture/process/workload.h"

namespace cstrace::capture {
namespace {

// The recorder's end of the channel. System V memory needs no descriptor or file, and goes with its last user.
class SharedChannel {
public:
    explicit SharedChannel(bool timestamps)
        : id_(::shmget(IPC_PRIVATE, qemu::Channel::size, IPC_CREAT | SHM_NORESERVE | 0600)) {
        if (id_ < 0) fail_errno("cannot make shared memory for the emulator (see kernel.shmmax)");
        memory_ = ::shmat(id_, nullptr, 0);
        ::shmctl(id_, IPC_RMID, nullptr);
        if (reinterpret_cast<intptr_t>(memory_) == -1) fail_errno("cannot attach shared memory for the emulator");

        qemu::Channel& channel = get();
        channel.layout = qemu::Channel::this_layout;
        channel.recorder_pid = ::getpid();
        channel.timestamps = timestamps;
        pthread_mutexattr_t attributes;
        ::pthread_mutexattr_init(&attributes);
        ::pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
        ::pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
        ::pthread_mutex_init(&channel.recording, &attributes);
        ::pthread_mutex_lock(&channel.recording);
    }
    SharedChannel(const SharedChannel&) = delete;
    SharedChannel& operator=(const SharedChannel&) = delete;
    ~SharedChannel() {
        get().closed = true;
        ::pthread_mutex_unlock(&get().recording);
        ::shmdt(memory_);
    }

    int id() const { return id_; }
    qemu::Channel& get() const { return *static_cast<qemu::Channel*>(memory_); }

private:
    int id_;
    void* memory_ = nullptr;
};

}  // namespace

RecordResult record_emulated(const RecordRequest& request, const Emulation& emulation) {
    using std::chrono::milliseconds;
    const EmulatorCommand command(request.target.command, emulation.sysroot);
    tracefile::RecordingStart start = describe_emulation(emulation.timestamps);
    start.command_line = request.command_line;
    start.facts = {{"emulator", command.qemu}};
    if (!command.sysroot.empty()) start.facts.emplace_back("sysroot", command.sysroot);
    tracefile::PerfWriter writer(request.output, start);
    const SharedChannel channel(emulation.timestamps);
    RecordResult result;
    EmulatorDrain drain(channel.get(), writer, result);

    Workload workload(command.words(channel.id()));
    RunControl control(&workload, std::nullopt, request.target.seconds);
    workload.start();
    for (auto reaped = RunControl::Clock::now(); control.wait(milliseconds(20));) {
        drain.take_messages();
        if (RunControl::Clock::now() - reaped < milliseconds(100)) continue;
        drain.reap(workload.pid());
        reaped = RunControl::Clock::now();
    }
    result.status = control.finish([&] { drain.take_messages(); });  // the program waits for us, even while it ends
    drain.take_messages();
    if (!drain.has_started()) {
        fail(
            "{} ended with status {} before it ran {}\nIf its own message is about a plugin, use QEMU 7.2 to 10.2, "
            "built with plugins.",
            command.qemu, workload.wait(), command.program);
    }
    drain.process_ended(workload.pid(), workload.fatal_signal());
    drain.finish();

    for (const auto& [gap, count] : result.gaps) {
        result.notes.push_back(fmt::format("not recorded: {}: {}", printable(gap.detail), gap.explanation));
    }
    finish_with_code_hashes(writer, drain.recording_end());
    return result;
}

}  // namespace cstrace::capture
