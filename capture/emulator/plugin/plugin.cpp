// The TCG plugin behind `record --emulate`: it traces each thread of the program that qemu-aarch64 runs.
//
// Its one argument is channel=ID, a System V shared memory segment. It keeps no descriptor and makes no file.
#include <sys/mman.h>
#include <sys/shm.h>

#include <csignal>
#include <cstdio>
#include <deque>
#include <mutex>
#include <set>
#include <utility>

#include "capture/emulator/plugin/code_map.h"
#include "capture/emulator/plugin/plugin_api.h"
#include "capture/emulator/plugin/thread_tracer.h"
#include "disasm/branch.h"

namespace cstrace::capture::qemu {
namespace {

// AArch64's numbers, which are not the host's.
namespace system_call {
constexpr int64_t exit = 93, exit_group = 94, rt_sigaction = 134, rt_sigreturn = 139, shmdt = 197, munmap = 215,
                  mremap = 216, clone = 220, execve = 221, mmap = 222, execveat = 281;
constexpr uint64_t map_fixed = 0x10, mremap_fixed = 2;
}  // namespace system_call

struct ProcessState {
    explicit ProcessState(Channel& shared) : channel(shared), code(shared) {}

    Channel& channel;
    // With one thread, generated code advances the checkpoint in this page by itself. Generated code cannot tell
    // threads apart, so from the second thread on it calls the plugin instead, which is slower.
    void* checkpoint_page = nullptr;
    std::atomic<bool> counts_inline = false;
    std::atomic<bool> has_inline_code = false;
    std::atomic<int32_t> last_to_clone = 0;
    std::array<struct sigaction, 2> qemu_fault_actions{};  // for SIGSEGV and SIGBUS

    std::mutex mutex;  // for the rest
    CodeMap code;
    std::deque<Block> blocks;  // never freed: a thread still needs its last block after QEMU has dropped it
    std::set<uint64_t> handlers;
};

// Never destroyed, since other threads run on while one exits.
ProcessState* process;
[[gnu::tls_model("initial-exec")]] thread_local ThreadTracer* tracer;

// A fork that this thread has begun, until its system call returns.
struct PendingFork {
    int32_t parent_pid = 0;
    int32_t parent_tid = 0;
    uint64_t time = 0;
};
thread_local std::optional<PendingFork> pending_fork;

void on_host_fault(int signal, siginfo_t* info, void* context) {
    if (tracer != nullptr && info->si_code > 0) tracer->on_fault();
    process->qemu_fault_actions[signal == SIGBUS ? 1 : 0].sa_sigaction(signal, info, context);
}

// Tells which thread crashed. QEMU sets these two handlers once, after it has loaded plugins.
void watch_faults() {
    for (const int signal : {SIGSEGV, SIGBUS}) {
        struct sigaction& original = process->qemu_fault_actions[signal == SIGBUS ? 1 : 0];
        if (::sigaction(signal, nullptr, &original) != 0 || (original.sa_flags & SA_SIGINFO) == 0) continue;
        struct sigaction ours = original;
        ours.sa_sigaction = on_host_fault;
        ::sigaction(signal, &ours, nullptr);
    }
}

[[gnu::noinline]] void start_thread() {
    const int32_t parent = process->last_to_clone;
    tracer = new ThreadTracer(process->channel, parent != 0 ? ::getpid() : 0, parent, monotonic_time());
    if (parent == 0) {
        tracer->map_checkpoint_at(process->checkpoint_page);
        watch_faults();
    } else if (process->has_inline_code) {
        guest::retranslate();
    }
}

ThreadTracer& this_tracer() {
    if (tracer == nullptr) [[unlikely]] {
        start_thread();
    }
    return *tracer;
}

void on_block(unsigned /*vcpu*/, void* block) { this_tracer().enter(*static_cast<const Block*>(block)); }
void on_checkpoint(unsigned /*vcpu*/, void* word) { tracer->set_checkpoint(reinterpret_cast<uint64_t>(word)); }
void on_flush(qemu_plugin_id_t /*id*/) { process->has_inline_code = process->counts_inline.load(); }

// Whether the instruction can raise an exception without being the last of its block.
bool may_fault(uint32_t word) {
    constexpr uint32_t read_thread_pointer = 0xd53bd040;
    const bool load_or_store = (word & 0x0a000000) == 0x08000000;
    const bool scalable_load_or_store = (word & 0x9e000000) == 0x84000000 || (word & 0xfe000000) == 0xe0000000;
    const bool system = (word & 0xffc00000) == 0xd5000000 && (word & 0x00180000) != 0;
    return load_or_store || scalable_load_or_store || (system && (word & ~31U) != read_thread_pointer);
}

void describe_exit(Block& block) {
    const uint32_t word = block.last_word;
    const disasm::Branch branch = disasm::a64::classify(word, block.end - 4);
    Checkpoint::Kind kind = branch.conditional ? Checkpoint::Kind::conditional : Checkpoint::Kind::jump;
    if (branch.indirect) {
        block.exit = Block::Exit::indirect;
    } else if (branch.conditional && branch.target == block.end) {
        block.exit = Block::Exit::to_next;
    } else if (branch.is_branch() || branch.flow == disasm::Flow::barrier) {
        block.exit = Block::Exit::direct;
        block.if_taken = branch.is_branch() ? branch.target : block.end;
        if (branch.conditional) block.if_not_taken = block.end;
    } else if ((word & 0xffe0001f) == 0xd4000001) {  // SVC
        block.exit = Block::Exit::system_call;
        kind = Checkpoint::Kind::system_call;
    } else if (word >> 16 == 0 || word >> 24 == 0xd4) {  // UDF, BRK and their kin
        kind = Checkpoint::Kind::trap;
    } else {
        kind = may_fault(word) ? Checkpoint::Kind::access : Checkpoint::Kind::other;
    }
    block.last_checkpoint = Checkpoint::word(kind, block.end - 4);
}

// After each instruction that may fault, moves the checkpoint on to the next such, or to the block's last.
void mark_checkpoint(qemu_plugin_tb* translation, Block& block, std::span<const uint32_t> words) {
    uint64_t later = block.last_checkpoint;
    for (size_t i = words.size() - 1; i-- > 0;) {
        if (!may_fault(words[i])) continue;
        const uint64_t here = Checkpoint::word(Checkpoint::Kind::access, block.start + 4 * i);
        qemu_plugin_insn* next = qemu_plugin_tb_get_insn(translation, i + 1);
        if (process->counts_inline) {
            qemu_plugin_register_vcpu_insn_exec_inline(next, QEMU_PLUGIN_INLINE_ADD_U64, process->checkpoint_page,
                                                       later - here);
        } else {
            qemu_plugin_register_vcpu_insn_exec_cb(next, on_checkpoint, QEMU_PLUGIN_CB_NO_REGS,
                                                   reinterpret_cast<void*>(later));
        }
        later = here;
    }
    block.first_checkpoint = later;
}

void on_translation(qemu_plugin_id_t /*id*/, qemu_plugin_tb* translation) {
    const uint64_t start = qemu_plugin_tb_vaddr(translation);
    const auto* code = static_cast<const uint32_t*>(qemu_plugin_insn_haddr(qemu_plugin_tb_get_insn(translation, 0)));
    if (code == nullptr || start % 4 != 0) return;  // all that QEMU makes of it is a fault
    const std::span words(code, qemu_plugin_tb_n_insns(translation));
    guest::set_base(reinterpret_cast<uint64_t>(code) - start);

    SlotWriter& slot_writer = this_tracer().slot_writer();
    const std::lock_guard lock(process->mutex);
    process->code.describe(start, {reinterpret_cast<const uint8_t*>(code), words.size_bytes()}, slot_writer);
    Block& block = process->blocks.emplace_back();
    block.start = start;
    block.end = start + words.size_bytes();
    block.last_word = words.back();
    block.is_handler = process->handlers.contains(start);
    describe_exit(block);
    mark_checkpoint(translation, block, words);
    qemu_plugin_register_vcpu_tb_exec_cb(translation, on_block, QEMU_PLUGIN_CB_NO_REGS, &block);
}

void learn_handler(uint64_t action) {
    uint64_t handler = 0;
    if (action == 0 || !guest::read(action, &handler, sizeof handler)) return;
    const std::lock_guard lock(process->mutex);
    if (!process->handlers.insert(handler).second) return;
    for (Block& block : process->blocks) {
        if (block.start == handler) block.is_handler = true;
    }
}

void forget_code(uint64_t start, uint64_t size) {
    const std::lock_guard lock(process->mutex);
    process->code.forget(start, (size + 4095) & ~uint64_t{4095});
}

void prepare_exec(uint64_t path) {
    tracer->flush_at_system_call();
    Slot& slot = tracer->slot_writer().slot();
    slot.exec_path.assign(guest::read_path(path).c_str());
    slot.in_exec = true;
}

void end_thread() {
    if (tracer == nullptr) return;
    tracer->flush_at_system_call();
    tracer->slot_writer().post({.kind = Message::Kind::ended});
    delete std::exchange(tracer, nullptr);
}

// A signal can still interrupt the exit call, so the slot is kept until the host's thread ends.
void prepare_thread_exit() {
    struct AtThreadEnd {
        ~AtThreadEnd() { end_thread(); }
    };
    static thread_local const AtThreadEnd at_thread_end;
    tracer->flush_at_system_call();
}

void on_system_call(qemu_plugin_id_t /*id*/, unsigned /*vcpu*/, int64_t number, uint64_t a0, uint64_t a1, uint64_t a2,
                    uint64_t a3, uint64_t a4, uint64_t /*a5*/, uint64_t /*a6*/, uint64_t /*a7*/) {
    if (tracer == nullptr) return;
    switch (number) {
    case system_call::exit: return prepare_thread_exit();
    case system_call::exit_group: return end_thread();
    case system_call::execve: return prepare_exec(a0);
    case system_call::execveat: return prepare_exec(a1);
    case system_call::rt_sigaction: return learn_handler(a1);
    case system_call::rt_sigreturn: return tracer->on_sigreturn();
    case system_call::munmap: return forget_code(a0, a1);
    case system_call::shmdt: return forget_code(a0, 1);
    case system_call::mmap:
        if ((a3 & system_call::map_fixed) != 0) forget_code(a0, a1);
        return;
    case system_call::mremap:
        if ((a3 & system_call::mremap_fixed) != 0) forget_code(a4, a2);
        return forget_code(a0, a1);
    case system_call::clone:
        process->last_to_clone = ::gettid();
        if ((a0 & (CLONE_VM | CLONE_VFORK)) == CLONE_VM) process->counts_inline = false;  // QEMU makes vfork a fork
        return;
    default: return;
    }
}

void on_system_call_return(qemu_plugin_id_t /*id*/, unsigned /*vcpu*/, int64_t number, int64_t result) {
    if (tracer == nullptr) return;
    if (number == system_call::execve || number == system_call::execveat) tracer->slot_writer().slot().in_exec = false;
    if (number == system_call::clone && std::exchange(pending_fork, {}) && result < 0)
        --process->channel.children_without_slot;
}

void before_fork() {
    process->mutex.lock();
    pending_fork = PendingFork{::getpid(), ::gettid(), monotonic_time()};
    ++process->channel.children_without_slot;
}

void after_fork_in_parent() { process->mutex.unlock(); }

void after_fork_in_child() {
    const PendingFork fork = pending_fork.value_or(PendingFork());
    delete std::exchange(tracer, new ThreadTracer(process->channel, fork.parent_pid, fork.parent_tid, fork.time));
    tracer->map_checkpoint_at(process->checkpoint_page);
    --process->channel.children_without_slot;
    process->mutex.unlock();
}

const char* install(qemu_plugin_id_t id, int argc, char** argv) {
    int segment = 0;
    if (argc != 1 || std::sscanf(argv[0], "channel=%d", &segment) != 1)
        return "it is run by `cstrace record --emulate`";
    void* memory = ::shmat(segment, nullptr, 0);
    if (memory == MAP_FAILED) return "it cannot attach the recorder's shared memory";
    Channel& channel = *static_cast<Channel*>(memory);
    if (channel.layout != Channel::this_layout) return "it belongs to another version of cstrace";

    process = new ProcessState(channel);
    process->checkpoint_page = ::mmap(nullptr, ::getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    process->counts_inline = process->has_inline_code = guest::can_retranslate();
    ::pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_flush_cb(id, on_flush);
    qemu_plugin_register_vcpu_syscall_cb(id, on_system_call);
    qemu_plugin_register_vcpu_syscall_ret_cb(id, on_system_call_return);
    return nullptr;
}

}  // namespace
}  // namespace cstrace::capture::qemu

int qemu_plugin_version = 1;

int qemu_plugin_install(qemu_plugin_id_t id, const qemu_info_t* /*info*/, int argc, char** argv) {
    const char* problem = cstrace::capture::qemu::install(id, argc, argv);
    if (problem != nullptr) std::fprintf(stderr, "cstrace: the QEMU plugin cannot start: %s\n", problem);
    return problem != nullptr ? 1 : 0;
}
