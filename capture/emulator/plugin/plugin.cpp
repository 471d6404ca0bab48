// The TCG plugin behind `record --emulate`: it traces each thread of the program that qemu-aarch64 runs.
//
// Its one argument is channel=ID, a System V shared memory segment. It keeps no descriptor and makes no file. With
// probe=on in place of that, it only tells whether it can work with this QEMU.
#include <sys/mman.h>
#include <sys/shm.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>

#include "capture/emulator/plugin/block_table.h"
#include "capture/emulator/plugin/code_map.h"
#include "capture/emulator/plugin/mapping_calls.h"
#include "capture/emulator/plugin/plugin_api.h"
#include "capture/emulator/plugin/system_calls.h"
#include "capture/emulator/plugin/thread_tracer.h"
#include "capture/emulator/plugin/trigger_watch.h"

namespace cstrace::capture::qemu {
namespace {

constexpr int newest_api = 5;  // that of QEMU 10.1 and 10.2

// How generated code advances a thread's checkpoint.
enum class Advance : uint8_t {
    // From version 2 of the API on: an addition to the vCPU's element of a scoreboard.
    in_scoreboard,
    // In version 1: an addition to one fixed word, and so only while the process has one thread.
    in_page,
    // A call to the plugin, which is slower. We change to this just when QEMU starts to translate for several threads,
    // after which it runs none of its older translations.
    by_callback,
};

struct ProcessState {
    explicit ProcessState(Channel& shared) : channel(shared) {}

    Channel& channel;
    std::atomic<Advance> advance = Advance::by_callback;
    qemu_plugin_scoreboard* scoreboard = nullptr;
    void* checkpoint_page = nullptr;
    bool measures_conditions = false;
    std::atomic<int32_t> last_to_clone = 0;
    std::array<struct sigaction, 2> qemu_fault_actions{};  // for SIGSEGV and SIGBUS

    std::mutex mutex;             // for the rest
    std::optional<CodeMap> code;  // from the first translation on
    std::string program;
    BlockTable blocks;
    TriggerWatch trigger{channel};
    std::map<ThreadTracer*, unsigned> scoreboard_users;  // with their vCPUs
};

// Never destroyed, since other threads run on while one exits.
ProcessState* process;
[[gnu::tls_model("initial-exec")]] thread_local ThreadTracer* tracer;
thread_local unsigned this_vcpu;
thread_local MappingCalls mapping_calls;
// A fork that this thread has begun, until its system call returns.
thread_local std::optional<ThreadStart> pending_fork;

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

// The caller holds the mutex.
void start_tracer(ThreadStart start) {
    start.program = process->program.c_str();
    delete std::exchange(tracer, new ThreadTracer(process->channel, start));
    // Even if we have changed to callbacks: the call that we took for QEMU's own change may have failed.
    const bool is_first_thread = start.parent_pid != ::getpid();
    if (process->checkpoint_page != nullptr && is_first_thread) tracer->map_checkpoint_at(process->checkpoint_page);
    if (process->advance == Advance::in_scoreboard) {
        tracer->advance_checkpoint_in(qemu_plugin_scoreboard_find(process->scoreboard, this_vcpu));
        process->scoreboard_users[tracer] = this_vcpu;
    }
}

// Without the API for it, this is QEMU's first argument that is no option and no option's value.
std::string program_path() {
    if (qemu_plugin_path_to_binary != nullptr) return qemu_plugin_path_to_binary();
    constexpr std::array without_value{"", "one-insn-per-tb", "strace", "perfmap", "jitdump"};
    std::ifstream arguments("/proc/self/cmdline");
    std::string word;
    for (bool is_value = true; std::getline(arguments, word, '\0') && (is_value || word.starts_with('-'));) {
        word.erase(0, word.find_first_not_of('-'));
        is_value = !is_value && std::ranges::count(without_value, word) == 0;
    }
    return word;
}

void start_thread() {
    const std::lock_guard lock(process->mutex);
    if (const int32_t parent = process->last_to_clone; parent != 0) {
        return start_tracer({.parent_pid = ::getpid(), .parent_tid = parent, .time = monotonic_time()});
    }
    process->program = program_path();
    start_tracer({.time = monotonic_time()});
    watch_faults();
    process->measures_conditions = process->measures_conditions && tracer->has_registers();
    if (!process->measures_conditions) process->channel.lacks_conditions = true;
    if (!tracer->has_registers()) process->channel.lacks_registers = true;
}

void end_thread() {
    if (tracer == nullptr) return;
    tracer->flush_at_system_call();
    tracer->slot_writer().post({.kind = Message::Kind::ended});
    const std::lock_guard lock(process->mutex);
    process->scoreboard_users.erase(tracer);
    delete std::exchange(tracer, nullptr);
}

void on_vcpu_init(qemu_plugin_id_t /*id*/, unsigned vcpu) {
    this_vcpu = vcpu;
    if (process->last_to_clone == 0) guest::find_registers();
}

// No thread is in generated code, and the scoreboard may have moved.
void on_flush(qemu_plugin_id_t /*id*/) {
    const std::lock_guard lock(process->mutex);
    for (const auto& [user, vcpu] : process->scoreboard_users) {
        user->advance_checkpoint_in(qemu_plugin_scoreboard_find(process->scoreboard, vcpu));
    }
}

// After exit_group the thread has no tracer any more, so it is a signal that ends the process.
void on_process_exit(qemu_plugin_id_t /*id*/, void* /*data*/) {
    if (tracer != nullptr) tracer->on_fatal_signal();
}

[[gnu::noinline]] void on_first_block(const Block& block) {
    start_thread();
    tracer->enter(block);
}

void on_block(unsigned /*vcpu*/, void* data) {
    const Block& block = *static_cast<const Block*>(data);
    if (tracer == nullptr) [[unlikely]] {
        return on_first_block(block);
    }
    tracer->enter(block);
}

void on_checkpoint(unsigned /*vcpu*/, void* word) { tracer->set_checkpoint(reinterpret_cast<uint64_t>(word)); }
void on_condition(unsigned /*vcpu*/, void* key) { tracer->count_condition(reinterpret_cast<uint64_t>(key)); }
void on_trigger_entry(unsigned /*vcpu*/, void* start) {
    process->trigger.on_entry(reinterpret_cast<uint64_t>(start), *tracer);
}
void on_trigger_return(unsigned /*vcpu*/, void* start) {
    process->trigger.on_return(reinterpret_cast<uint64_t>(start), *tracer);
}
void on_sigreturn(unsigned /*vcpu*/, void* /*data*/) { tracer->on_sigreturn(); }

// After each instruction that may fault, moves the checkpoint on to the next such, or to the block's last.
void instrument_checkpoints(qemu_plugin_tb* translation, const Block& block, std::span<const uint32_t> words) {
    uint64_t later = block.last_checkpoint;
    for (size_t i = words.size() - 1; i-- > 0;) {
        if (!may_fault(words[i])) continue;
        const uint64_t here = Checkpoint::word(Checkpoint::Kind::access, block.start + 4 * i);
        qemu_plugin_insn* next = qemu_plugin_tb_get_insn(translation, i + 1);
        switch (process->advance) {
        case Advance::in_scoreboard:
            qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu(next, QEMU_PLUGIN_INLINE_ADD_U64,
                                                                {process->scoreboard, 0}, later - here);
            break;
        case Advance::in_page:
            qemu_plugin_register_vcpu_insn_exec_inline(next, QEMU_PLUGIN_INLINE_ADD_U64, process->checkpoint_page,
                                                       later - here);
            break;
        case Advance::by_callback:
            qemu_plugin_register_vcpu_insn_exec_cb(next, on_checkpoint, QEMU_PLUGIN_CB_NO_REGS,
                                                   reinterpret_cast<void*>(later));
            break;
        }
        later = here;
    }
}

// Only conditions in files are counted: generated code has no coverage.
void instrument_conditions(qemu_plugin_tb* translation, uint64_t start, std::span<const uint32_t> words) {
    for (size_t i = 0; i < words.size(); ++i) {
        const std::optional<disasm::a64::Condition> condition = disasm::a64::branchless_condition(words[i]);
        const std::optional<FilePlace> place = condition ? process->code->place_of(start + 4 * i) : std::nullopt;
        if (!condition || !place) continue;
        const uint64_t key = ConditionKey::word(place->mapping_id, place->offset, static_cast<unsigned>(*condition));
        qemu_plugin_register_vcpu_insn_exec_cb(qemu_plugin_tb_get_insn(translation, i), on_condition,
                                               QEMU_PLUGIN_CB_R_REGS, reinterpret_cast<void*>(key));
    }
}

// A callback for the first instruction comes after the block's own.
void instrument_trigger(qemu_plugin_tb* translation, uint64_t start, const uint32_t* code) {
    const auto call = [&](auto callback) {
        qemu_plugin_register_vcpu_insn_exec_cb(qemu_plugin_tb_get_insn(translation, 0), callback, QEMU_PLUGIN_CB_R_REGS,
                                               reinterpret_cast<void*>(start));
    };
    if (process->trigger.may_follow_call(start, code)) call(on_trigger_return);
    if (process->trigger.is_entry(start, *process->code, tracer->slot_writer().slot())) call(on_trigger_entry);
}

void on_translation(qemu_plugin_id_t /*id*/, qemu_plugin_tb* translation) {
    const uint64_t start = qemu_plugin_tb_vaddr(translation);
    const auto* code = static_cast<const uint32_t*>(qemu_plugin_insn_haddr(qemu_plugin_tb_get_insn(translation, 0)));
    if (code == nullptr || start % 4 != 0) return;  // all that QEMU makes of it is a fault
    const std::span words(code, qemu_plugin_tb_n_insns(translation));
    if (tracer == nullptr) start_thread();

    const std::lock_guard lock(process->mutex);
    if (!process->code) {
        const uint64_t guest_base = reinterpret_cast<uint64_t>(code) - start;
        guest::set_base(guest_base);
        process->code.emplace(process->channel, read_initial_mappings(guest_base));
    }
    process->code->describe(start, words, tracer->slot_writer());
    Block& block = process->blocks.block_for(start, words);
    qemu_plugin_register_vcpu_tb_exec_cb(translation, on_block, QEMU_PLUGIN_CB_R_REGS, &block);
    instrument_checkpoints(translation, block, words);
    if (process->measures_conditions) instrument_conditions(translation, start, words);
    if (process->channel.has_trigger) instrument_trigger(translation, start, code);
    // QEMU 10.1 shows no registers to the callback for system calls.
    if (words.size() >= 2 && std::ranges::equal(words.last(2), trampoline_code)) {
        qemu_plugin_register_vcpu_insn_exec_cb(qemu_plugin_tb_get_insn(translation, words.size() - 1), on_sigreturn,
                                               QEMU_PLUGIN_CB_R_REGS, nullptr);
    }
}

void learn_handler(uint64_t action) {
    uint64_t handler = 0;
    if (action == 0 || !guest::read(action, &handler, sizeof handler)) return;
    const std::lock_guard lock(process->mutex);
    process->blocks.add_handler(handler);
}

void prepare_exec(uint64_t path) {
    tracer->flush_at_system_call();
    Slot& slot = tracer->slot_writer().slot();
    slot.exec_path.assign(guest::read_path(path).c_str());
    slot.in_exec = true;
}

// A signal can still interrupt the exit call, so the slot is kept until the host's thread ends.
void prepare_thread_exit() {
    struct AtThreadEnd {
        ~AtThreadEnd() { end_thread(); }
    };
    static thread_local const AtThreadEnd at_thread_end;
    tracer->flush_at_system_call();
}

// QEMU translates for several threads from the first thread or the first shared memory on. It makes vfork a fork.
bool makes_qemu_parallel(const SystemCall& call) {
    return (call.number == system_call::clone && (call.arguments[0] & (CLONE_VM | CLONE_VFORK)) == CLONE_VM) ||
           (call.number == system_call::mmap && (call.arguments[3] & system_call::map_shared) != 0) ||
           call.number == system_call::shmat;
}

void on_system_call(qemu_plugin_id_t /*id*/, unsigned /*vcpu*/, int64_t number, uint64_t a0, uint64_t a1, uint64_t a2,
                    uint64_t a3, uint64_t a4, uint64_t a5, uint64_t /*a6*/, uint64_t /*a7*/) {
    if (tracer == nullptr) return;
    tracer->on_system_call();
    const SystemCall call{number, {a0, a1, a2, a3, a4, a5}};
    if (process->advance == Advance::in_page && makes_qemu_parallel(call)) process->advance = Advance::by_callback;
    if (MappingCalls::concerns(number)) {
        const std::lock_guard lock(process->mutex);
        return mapping_calls.on_entry(call, *process->code);
    }
    switch (number) {
    case system_call::exit: return prepare_thread_exit();
    case system_call::exit_group: return end_thread();
    case system_call::execve: return prepare_exec(a0);
    case system_call::execveat: return prepare_exec(a1);
    case system_call::rt_sigaction: return learn_handler(a1);
    case system_call::clone: process->last_to_clone = ::gettid(); return;
    default: return;
    }
}

void on_system_call_return(qemu_plugin_id_t /*id*/, unsigned /*vcpu*/, int64_t number, int64_t result) {
    if (tracer == nullptr) return;
    if (MappingCalls::concerns(number)) {
        const std::lock_guard lock(process->mutex);
        mapping_calls.on_return(result, *process->code, tracer->slot_writer());
    } else if (number == system_call::execve || number == system_call::execveat) {
        tracer->slot_writer().slot().in_exec = false;
    } else if (number == system_call::clone && std::exchange(pending_fork, {}) && result < 0) {
        --process->channel.children_without_slot;
    }
}

void before_fork() {
    process->mutex.lock();
    pending_fork = ThreadStart{::getpid(), ::gettid(), monotonic_time()};
    ++process->channel.children_without_slot;
}

void after_fork_in_parent() { process->mutex.unlock(); }

void after_fork_in_child() {
    process->scoreboard_users.clear();
    start_tracer(pending_fork.value_or(ThreadStart()));
    --process->channel.children_without_slot;
    process->mutex.unlock();
}

void register_callbacks(qemu_plugin_id_t id, int api) {
    process->measures_conditions = process->channel.measures_conditions;
    if (api >= 2) {
        constexpr size_t cache_lines = 128;  // so that no two threads write to one
        process->advance = Advance::in_scoreboard;
        process->scoreboard = qemu_plugin_scoreboard_new(cache_lines);
        qemu_plugin_register_vcpu_init_cb(id, on_vcpu_init);
        qemu_plugin_register_flush_cb(id, on_flush);
        qemu_plugin_register_atexit_cb(id, on_process_exit, nullptr);
    } else {
        process->advance = Advance::in_page;
        process->checkpoint_page = ::mmap(nullptr, ::getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        const bool needs_registers = process->measures_conditions || process->channel.slower_than != 0;
        if (needs_registers && !internals::make_callbacks_see_registers()) process->measures_conditions = false;
    }
    ::pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_vcpu_syscall_cb(id, on_system_call);
    qemu_plugin_register_vcpu_syscall_ret_cb(id, on_system_call_return);
}

// Returns why the plugin cannot start, or nothing if it has.
std::string install(qemu_plugin_id_t id, const qemu_info_t& info, const char* argument) {
    if (info.version.cur > newest_api) {
        return "this QEMU has version " + std::to_string(info.version.cur) +
               " of the plugin API, which is newer than cstrace knows; use QEMU 7.2 to 10.2";
    }
    if (std::string_view(info.target_name) != "aarch64") return "this QEMU does not emulate little-endian AArch64";
    if (std::string_view(argument) == "probe=on") {
        std::puts("cstrace-plugin-ok");
        std::fflush(stdout);
        std::_Exit(0);
    }
    int segment = 0;
    if (std::sscanf(argument, "channel=%d", &segment) != 1) return "it is run by `cstrace record --emulate`";
    void* memory = ::shmat(segment, nullptr, 0);
    if (memory == MAP_FAILED) return "it cannot attach the recorder's shared memory";
    Channel& channel = *static_cast<Channel*>(memory);
    if (channel.layout != Channel::this_layout) return "it belongs to another version of cstrace";
    if (channel.closed) return "";  // the recording is over, so the program runs untraced

    process = new ProcessState(channel);
    register_callbacks(id, info.version.cur);
    return "";
}

}  // namespace
}  // namespace cstrace::capture::qemu

// QEMU reads this after it has loaded the plugin. No one value suits both 8.2, which takes at most 1, and 9.0, which
// takes at least 2.
int qemu_plugin_version = qemu_plugin_scoreboard_new != nullptr ? 2 : 1;

int qemu_plugin_install(qemu_plugin_id_t id, const qemu_info_t* info, int argc, char** argv) {
    const std::string problem = cstrace::capture::qemu::install(id, *info, argc == 1 ? argv[0] : "");
    if (!problem.empty()) std::fprintf(stderr, "cstrace: the QEMU plugin cannot start: %s\n", problem.c_str());
    return problem.empty() ? 0 : 1;
}
