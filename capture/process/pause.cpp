#include "capture/process/pause.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "capture/process/guardian.h"
#include "capture/process/procfs.h"

namespace cstrace::capture {
namespace {

bool write_setting(const std::string& path, std::string_view value) {
    const Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
    return file && ::write(file.get(), value.data(), value.size()) >= 0;
}

// Empty if no cgroup v2 hierarchy is mounted.
std::string cgroup_of(pid_t pid) {
    std::string mount;
    for (const Mount& mounted : read_mounts(this_process)) {
        if (mount.empty() && mounted.type == "cgroup2") mount = mounted.point;
    }
    for (const std::string& line : split(read_file(fmt::format("/proc/{}/cgroup", pid)).value_or(""), '\n')) {
        if (!mount.empty() && line.starts_with("0::")) return mount + line.substr(3);
    }
    return "";
}

// Beneath the workload's own cgroup, so that its limits still apply.
std::string freezer_in(const std::string& parent) { return fmt::format("{}/cstrace-{}", parent, ::getpid()); }

void remove_cgroup(const std::string& group, const std::string& parent) {
    write_setting(group + "/cgroup.freeze", "0");
    for (int attempt = 0; attempt < 1000 && ::rmdir(group.c_str()) != 0 && errno == EBUSY; ++attempt) {
        for (const std::string& pid : split(read_file(group + "/cgroup.procs").value_or(""), '\n')) {
            write_setting(parent + "/cgroup.procs", pid);
        }
        if (attempt > 0) ::usleep(1000);  // one that is exiting cannot be moved
    }
}

class Freezer : public Pause {
public:
    explicit Freezer(pid_t pid)
        : parent_(cgroup_of(pid)), group_(freezer_in(parent_)), guardian_([this] { remove_cgroup(group_, parent_); }) {
        if (parent_.empty() || ::mkdir(group_.c_str(), 0755) != 0 ||
            !write_setting(group_ + "/cgroup.procs", std::to_string(pid))) {
            if (parent_.empty() || errno == ESRCH) fail("process {} ended before tracing could start", pid);
            fail_errno("cannot move the workload into {}", group_);
        }
        freeze_ = Descriptor(::open((group_ + "/cgroup.freeze").c_str(), O_WRONLY | O_CLOEXEC));
        events_ = Descriptor(::open((group_ + "/cgroup.events").c_str(), O_RDONLY | O_CLOEXEC));
    }

    void hold(const std::set<pid_t>& /*processes*/, const std::set<pid_t>& /*running*/) override { set('1'); }
    void release() override { set('0'); }

    bool is_complete() const override {
        std::array<char, 64> text{};
        return ::pread(events_.get(), text.data(), text.size() - 1, 0) <= 0 ||
               std::strstr(text.data(), "frozen 1") != nullptr;
    }

private:
    void set(char state) const {
        if (::write(freeze_.get(), &state, 1) != 1) fail_errno("cannot write {}/cgroup.freeze", group_);
    }

    std::string parent_;
    std::string group_;
    Guardian guardian_;
    Descriptor freeze_;
    Descriptor events_;
};

class SignalPause : public Pause {
public:
    SignalPause() : stopped_(share_with_children()), guardian_([this] { continue_all(); }) {}

    void hold(const std::set<pid_t>& processes, const std::set<pid_t>& running) override {
        // The running threads come first: a signal to a process may go to a sleeping thread, which must be scheduled
        // before the others stop. They are listed too, since their process may be unknown, or its leader gone.
        size_t count = 0;
        for (const std::set<pid_t>* ids : {&running, &processes}) {
            for (const pid_t id : *ids) {
                if (count == stopped_->pids.size()) return;
                stopped_->pids[count] = id;
                __atomic_store_n(&stopped_->count, ++count, __ATOMIC_SEQ_CST);
                ::syscall(ids == &running ? SYS_tkill : SYS_kill, id, SIGSTOP);
            }
        }
    }
    void release() override { continue_all(); }

private:
    struct Stopped {
        size_t count;
        std::array<pid_t, 65536> pids;
    };

    static std::shared_ptr<Stopped> share_with_children() {
        void* memory = ::mmap(nullptr, sizeof(Stopped), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) fail_errno("cannot share memory with a guardian process");
        return {static_cast<Stopped*>(memory), [](Stopped* stopped) { ::munmap(stopped, sizeof *stopped); }};
    }

    void continue_all() const {
        for (size_t i = 0; i < stopped_->count; ++i) ::kill(stopped_->pids[i], SIGCONT);
        stopped_->count = 0;
    }

    std::shared_ptr<Stopped> stopped_;
    Guardian guardian_;
};

}  // namespace

bool can_freeze(pid_t pid) {
    const std::string parent = cgroup_of(pid);
    const std::string group = freezer_in(parent);
    if (parent.empty() || ::access((parent + "/cgroup.procs").c_str(), W_OK) != 0) return false;
    if (::mkdir(group.c_str(), 0755) != 0) return false;
    const bool has_freezer = ::access((group + "/cgroup.freeze").c_str(), W_OK) == 0;
    ::rmdir(group.c_str());
    return has_freezer;
}

std::unique_ptr<Pause> make_freezer(pid_t pid) { return std::make_unique<Freezer>(pid); }
std::unique_ptr<Pause> make_signal_pause() { return std::make_unique<SignalPause>(); }

std::unique_ptr<Pause> hold_process(pid_t pid) {
    std::unique_ptr<Pause> pause = can_freeze(pid) ? make_freezer(pid) : make_signal_pause();
    pause->hold({pid}, {});
    // A thread may be stopped, stopped by a debugger, or a zombie.
    const auto is_stopped = [](pid_t tid) { return status_field(tid, "State").find_first_of("TtZ") == 0; };
    for (int attempt = 0; attempt < 1000; ++attempt) {
        if (pause->is_complete() || std::ranges::all_of(list_threads(pid), is_stopped)) break;
        ::usleep(1000);
    }
    return pause;
}

}  // namespace cstrace::capture
