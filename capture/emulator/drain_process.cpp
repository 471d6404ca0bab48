#include "capture/emulator/drain_process.h"

#include <poll.h>
#include <sys/shm.h>
#include <sys/signalfd.h>

#include <chrono>
#include <csignal>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "capture/emulator/binary_store.h"
#include "capture/emulator/drain.h"
#include "capture/jit/runtime_files.h"
#include "capture/output/trace_output.h"
#include "capture/snapshot/snapshot_log.h"
#include "tracefile/recording_folder.h"

namespace cstrace::capture {
namespace {

// Tells the plugin whom to wake, and holds the mutex by which it knows that this process lives.
class ChannelClaim {
public:
    explicit ChannelClaim(qemu::Channel& channel) : channel_(channel) {
        sigset_t wake_up;
        sigemptyset(&wake_up);
        sigaddset(&wake_up, SIGCHLD);
        ::sigprocmask(SIG_BLOCK, &wake_up, nullptr);
        wake_ups_ = Descriptor(::signalfd(-1, &wake_up, SFD_CLOEXEC | SFD_NONBLOCK));
        channel.recorder_pid = ::getpid();
        ::pthread_mutex_lock(&channel.recording);
    }
    ChannelClaim(const ChannelClaim&) = delete;
    ChannelClaim& operator=(const ChannelClaim&) = delete;
    ~ChannelClaim() {
        channel_.closed = true;
        ::pthread_mutex_unlock(&channel_.recording);
    }

    // Sleeps until the plugin posts a message or a socket has one, and at most for a moment.
    void wait(const HelperSocket& first, const HelperSocket& second) const {
        const auto entry = [](const HelperSocket& socket) {
            return pollfd{socket.is_closed() ? -1 : socket.fd(), POLLIN, 0};
        };
        std::array polled{pollfd{wake_ups_.get(), POLLIN, 0}, entry(first), entry(second)};
        ::poll(polled.data(), polled.size(), 20);
        signalfd_siginfo ignored{};
        std::ignore = ::read(wake_ups_.get(), &ignored, sizeof ignored);
    }

private:
    qemu::Channel& channel_;
    Descriptor wake_ups_;
};

std::optional<std::string> folder_for_binaries(const RecordRequest& request) {
    const auto* reduction = std::get_if<Reduction>(&request.destination);
    return reduction != nullptr ? reduction->code_folder : request.recording_folder;
}

// A reader need not wait for a recording in parts, which may go on for days.
Descriptor mark_busy(const RecordRequest& request) {
    return request.recording_folder && !request.is_in_parts() ? tracefile::mark_folder_busy(*request.recording_folder)
                                                              : Descriptor();
}

// What runs in the helper.
class DrainLoop {
public:
    DrainLoop(const DrainJob& job, qemu::Channel& channel, HelperSocket& recorder, HelperSocket& reports)
        : recorder_(recorder),
          reports_(reports),
          busy_(mark_busy(job.request)),
          output_(job.request, job.start, job.queue),
          claim_(channel),
          binaries_(folder_for_binaries(job.request)),
          drain_(job.request, channel, output_.writer()) {
        output_.set(TraceOutput::WhenBehind::wait);
        drain_.on_file_mapped([this](const std::string& path) { keep_binary(path); });
        if (const Snapshot* snapshot = job.request.snapshot()) {
            log_.emplace(*snapshot,
                         [this](const std::string& text) { recorder_.send({.kind = Kind::announce, .text = text}); });
            drain_.on_occasion(
                [this](const std::string& occasion, bool is_crash) { save_snapshot(occasion, is_crash); });
        }
    }

    // Returns its last message.
    HelperMessage run() {
        recorder_.send({.kind = Kind::ready});
        while (!recorder_has_finished_ && !recorder_.is_closed() && !is_full()) step();
        if (!is_full()) finish_run();
        if (drain_.has_started() && !output_.is_unused()) finish_file();
        note_gaps();
        for (const std::string& note : notes_) recorder_.send({.kind = Kind::note, .text = note});
        if (!drain_.has_started()) return {.kind = Kind::nothing_ran};
        output_.close();
        recorder_.send({.kind = Kind::unarmed, .text = drain_.why_unarmed()});
        return {.kind = Kind::done, .text = std::to_string(output_.writer().trace_bytes())};
    }

private:
    using Clock = std::chrono::steady_clock;
    using Kind = HelperMessage::Kind;

    bool is_full() const { return log_ && log_->is_full(); }

    void finish_run() {
        if (!recorder_has_finished_) wait_for_killed_command();
        drain_.finish();
        if (!log_ || !drain_.has_started()) return;
        if (!log_->wants_end()) return add_snapshot_gap("The run went on after the last snapshot.");
        log_->note_end();
        drain_.save_snapshot();
    }

    void add_snapshot_gap(const char* why) { ++drain_.gaps()[{tracefile::GapCause::not_recorded, "snapshot", why}]; }

    void save_snapshot(const std::string& occasion, bool is_crash) {
        if (!log_ || is_full() || !drain_.has_started()) return;
        if (is_crash && !log_->has_room_for_crash()) return log_->note_unsaved_crash(occasion);
        log_->saved(drain_.save_snapshot(), occasion);
        if (is_full()) return add_snapshot_gap("The recording ended with the last snapshot.");
        if (!output_.has_part_for_each_snapshot()) return;
        add_snapshot_gap("Each snapshot has a file of its own.");
        next_part();
    }

    void note_gaps() {
        for (const auto& [gap, count] : drain_.gaps()) {
            if (gap.detail != "snapshot")
                notes_.insert(fmt::format("not recorded: {}: {}", printable(gap.detail), gap.explanation));
        }
    }

    void finish_file() {
        tracefile::PerfWriter& writer = output_.writer();
        note_gaps();
        binaries_.embed_changed(writer);
        tracefile::RecordingEnd end = drain_.end_file();
        if (log_) end.notes = log_->take_notes();
        save_runtime_files(writer);
        writer.finish(end);
    }

    void next_part() {
        finish_file();
        output_.next_part(drain_.oldest_trace());
    }

    void step() {
        claim_.wait(recorder_, reports_);
        const std::optional<HelperMessage> from_recorder = recorder_.receive(0);
        while (const std::optional<HelperMessage> report = reports_.receive(0)) take_report(*report);
        drain_.take_messages();
        if (drain_.has_started() && output_.is_part_due() && output_.confirm_part()) next_part();
        if (from_recorder && from_recorder->kind == Kind::snapshot) save_snapshot("", false);
        if (from_recorder && from_recorder->pid != 0) command_ = from_recorder->pid;
        if (from_recorder && from_recorder->kind == Kind::ended) {
            take_report(*from_recorder);
            recorder_has_finished_ = true;
        }
        if (following_ && !reports_.is_closed()) return;
        if (Clock::now() - last_reaped_ < std::chrono::milliseconds(100)) return;
        drain_.reap(command_);
        last_reaped_ = Clock::now();
    }

    void take_report(const HelperMessage& report) {
        if (report.kind == Kind::ended) {
            drain_.process_ended(report.pid, report.signal);
            command_has_ended_ |= report.pid == command_;
        } else if (report.kind == Kind::following) {
            following_ = true;
            drain_.follow_exec();
        } else if (report.kind == Kind::not_following) {
            drain_.explain_lost_exec("exec cannot be followed: " + report.text);
            recorder_.send(report);
        } else if (report.kind == Kind::lost) {
            ++drain_.gaps()[{tracefile::GapCause::not_recorded, report.text, report.explanation}];
        } else {
            notes_.insert(report.text);
        }
    }

    // Whoever killed cstrace has most likely killed the command too, which takes a moment to die.
    void wait_for_killed_command() {
        const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(300);
        while (!command_has_ended_ && command_ != 0 && Clock::now() < deadline) step();
        ++drain_.gaps()[{tracefile::GapCause::incomplete_file, "a run that was killed",
                         "cstrace was killed, as when a test times out; what had run until then was kept"}];
    }

    void keep_binary(const std::string& path) {
        try {
            binaries_.keep(path);
        } catch (const Error& error) {
            notes_.insert(
                fmt::format("no copy of {} was kept, so it must stay as it is: {}", printable(path), error.what()));
        }
    }

    HelperSocket& recorder_;
    HelperSocket& reports_;
    Descriptor busy_;
    TraceOutput output_;
    ChannelClaim claim_;
    BinaryStore binaries_;
    EmulatorDrain drain_;
    std::optional<SnapshotLog> log_;
    std::set<std::string> notes_;
    pid_t command_ = 0;
    bool following_ = false;
    bool command_has_ended_ = false;
    bool recorder_has_finished_ = false;
    Clock::time_point last_reaped_ = Clock::now();
};

}  // namespace

SharedChannel::SharedChannel(bool timestamps)
    : id_(::shmget(IPC_PRIVATE, qemu::Channel::size, IPC_CREAT | SHM_NORESERVE | 0600)) {
    if (id_ < 0) fail_errno("cannot make shared memory for the emulator (see kernel.shmmax)");
    memory_ = ::shmat(id_, nullptr, 0);
    ::shmctl(id_, IPC_RMID, nullptr);
    if (reinterpret_cast<intptr_t>(memory_) == -1) fail_errno("cannot attach shared memory for the emulator");

    qemu::Channel& channel = get();
    channel.layout = qemu::Channel::this_layout;
    channel.timestamps = timestamps;
    pthread_mutexattr_t attributes;
    ::pthread_mutexattr_init(&attributes);
    ::pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    ::pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    ::pthread_mutex_init(&channel.recording, &attributes);
}

SharedChannel::~SharedChannel() { ::shmdt(memory_); }

DrainProcess::DrainProcess(const DrainJob& job, qemu::Channel& channel, HelperSocket reports,
                           HelperProcess::Parent parent)
    : announce_(job.request.announce) {
    using Kind = HelperMessage::Kind;
    {
        HelperSocket recorder;
        std::tie(socket_, recorder) = HelperSocket::make_pair();
        // With standard error held open, whoever reads that to its end also waits for the file.
        std::vector<int> kept = TraceOutput::descriptors(job.request, job.queue);
        kept.insert(kept.end(), {recorder.fd(), reports.fd(), STDERR_FILENO});
        helper_.emplace(parent, kept, [&] {
            try {
                const HelperMessage last = DrainLoop(job, channel, recorder, reports).run();
                recorder.send(last);
            } catch (const std::exception& error) {
                recorder.send({.kind = Kind::failed, .text = error.what()});
            }
        });
    }
    take_message(-1);
}

bool DrainProcess::take_message(int milliseconds) {
    using Kind = HelperMessage::Kind;
    if (outcome_.has_recording) return false;  // with its last snapshot, a recording ends before the command does
    const std::optional<HelperMessage> message = socket_.receive(milliseconds);
    if (socket_.is_closed()) fail("the process that writes the recording was killed");
    if (!message) return false;
    if (message->kind == Kind::failed) throw Error(message->text);
    if (message->kind == Kind::note) outcome_.notes.push_back(message->text);
    if (message->kind == Kind::not_following) outcome_.why_not_followed = message->text;
    if (message->kind == Kind::announce) announce_(message->text);
    if (message->kind == Kind::unarmed) outcome_.why_unarmed = message->text;
    outcome_.has_recording = message->kind == Kind::done;
    if (outcome_.has_recording) outcome_.trace_bytes = parse_number(message->text).value_or(0);
    return message->kind != Kind::ready && message->kind != Kind::done && message->kind != Kind::nothing_ran;
}

void DrainProcess::check() {
    while (take_message(0)) {
    }
}

void DrainProcess::command_started(pid_t pid) const { socket_.send({.kind = HelperMessage::Kind::ready, .pid = pid}); }

DrainOutcome DrainProcess::command_ended(pid_t pid, int signal) {
    socket_.send({.kind = HelperMessage::Kind::ended, .pid = pid, .signal = signal});
    while (take_message(-1)) {
    }
    return outcome_;
}

}  // namespace cstrace::capture
