// Does the things that are hard for the emulated recorder to follow. The first argument says which.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define TRACED __attribute__((noipa))
#define HANDLER(name)                                                                             \
    TRACED void name(int signal __attribute__((unused)), siginfo_t* info __attribute__((unused)), \
                     void* context __attribute__((unused)))

static char** arguments;
static volatile int sink;
static _Atomic int signals;
static sigjmp_buf recovery;
static sem_t asked, answered;

TRACED void leaf(void) { sink++; }
TRACED void in_child(void) { sink++; }

static void repeat(void (*volatile function)(void), long times) {
    for (long i = 0; i < times; i++) function();
}

static pthread_t spawn(void* (*function)(void*), long argument) {
    pthread_t thread;
    pthread_create(&thread, NULL, function, (void*)argument);
    return thread;
}

static void handle(int signal, void (*handler)(int, siginfo_t*, void*)) {
    sigaction(signal, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
}

// The access that faults is in the middle of its block, between two that do not.
void bad_store(void);
void bad_instruction(void);
void branches_to_next(long value);
void patched(void);
__asm__(
    ".macro function name\n .global \\name\n .type \\name, %function\n \\name:\n .endm\n"
    "function bad_store\n ldr x0, [sp]\n mov x1, #8\n faulting_store: str x0, [x1]\n ldr x0, [sp]\n ret\n"
    "function bad_instruction\n ldr x0, [sp]\n faulting_instruction: udf #0\n ret\n"
    "function branches_to_next\n cmp x0, #3\n b.lt .+4\n cbz x0, .+4\n tbnz x0, #3, .+4\n ret\n"
    ".balign 8\n function patched\n nop\n ret\n");

static void* call_leaf(void* times) {
    pthread_setname_np(pthread_self(), "worker");
    repeat(leaf, (long)times);
    return NULL;
}

static void threads(void) {
    repeat(leaf, 5);
    pthread_t all[3];
    for (int i = 0; i < 3; i++) all[i] = spawn(call_leaf, 100000L * (i + 1));
    for (int i = 0; i < 3; i++) pthread_join(all[i], NULL);
}

static void many_threads(void) {
    for (int i = 0; i < 1100; i++) pthread_join(spawn(call_leaf, 1), NULL);
}

static void forks(void) {
    repeat(leaf, 100);
    if (fork() == 0) {
        if (fork() == 0) threads();
        repeat(in_child, 30);
        wait(NULL);
        _exit(0);
    }
    wait(NULL);
    repeat(leaf, 100);
}

HANDLER(on_signal) { signals++; }
HANDLER(tail_calls_handler) { on_signal(signal, info, context); }
HANDLER(skip_instruction) { ((ucontext_t*)context)->uc_mcontext.pc += 4; }
HANDLER(recover) { siglongjmp(recovery, 1); }

static void raises(void) {
    handle(SIGUSR1, on_signal);
    handle(SIGUSR2, tail_calls_handler);
    for (int i = 0; i < 10; i++) {
        raise(SIGUSR1);
        raise(SIGUSR2);
        on_signal(0, NULL, NULL);
    }
}

static void start_timer(int which) { setitimer(which, &(struct itimerval){{0, 500}, {0, 500}}, NULL); }

static void* spin_until_signalled(void* count) {
    while (signals < (long)count) repeat(leaf, 3);
    return NULL;
}

static void timers(void) {
    static char stack[1 << 18];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    handle(SIGALRM, on_signal);
    handle(SIGPROF, tail_calls_handler);
    start_timer(ITIMER_REAL);
    start_timer(ITIMER_PROF);
    spin_until_signalled((void*)100);
    const pthread_t other = spawn(spin_until_signalled, 200);
    spin_until_signalled((void*)200);
    pthread_join(other, NULL);
    signal(SIGALRM, SIG_IGN);
    signal(SIGPROF, SIG_IGN);
}

static void timeouts(void) {
    handle(SIGALRM, recover);
    sigsetjmp(recovery, 1);
    if (signals++ == 50) return;
    ualarm(300, 0);
    for (;;) repeat(leaf, 3);
}

static void faults(void) {
    handle(SIGSEGV, skip_instruction);
    handle(SIGILL, skip_instruction);
    repeat(bad_store, 10);
    repeat(bad_instruction, 10);
    handle(SIGSEGV, recover);
    for (volatile int i = 0; i < 10; i++) {
        if (!sigsetjmp(recovery, 1)) bad_store();
        if (!sigsetjmp(recovery, 1)) repeat(NULL, 1);
    }
}

// No register differs from one time to the next, so neither do the signal frames.
static void same_fault(void) {
    handle(SIGSEGV, recover);
    sigsetjmp(recovery, 1);
    if (++sink > 10) return;
    __asm__ volatile("mov x0, #0\n mov x1, #0\n mov x2, #0\n mov x3, #0\n blr x0" ::: "x0", "x1", "x2", "x3", "x30");
}

static void* crash_after_work(void* unused) {
    repeat(leaf, 1000);
    bad_store();
    return unused;
}

static void crash(void) { crash_after_work(NULL); }
static void crash_in_thread(void) { pthread_join(spawn(crash_after_work, 0), NULL); }
static void null_call(void) { repeat(NULL, 1); }
static void self_kill(void) { raise(SIGKILL); }

static void crash_in_child(void) {
    if (fork() == 0) crash();
    wait(NULL);
}

static void spin(void) {
    puts("spinning");
    fflush(stdout);
    for (;;) repeat(leaf, 3);
}

static void status_of_a_crash(void) {
    spawn(spin_until_signalled, 1);
    usleep(20000);
    exit(128 + SIGSEGV);
}

static void slow_to_end(void) {
    handle(SIGTERM, on_signal);
    while (signals == 0) usleep(1000);
    repeat(leaf, 1000000);
}

static void outlive_recorder(void) {
    repeat(leaf, 1000000);
    puts("waiting");
    fflush(stdout);
    getchar();
    repeat(leaf, 1000000);
    puts("done");
}

static void orphan(void) {
    int ends[2];
    if (pipe(ends) != 0) exit(1);
    if (fork() == 0) {
        closefrom(0);
        sleep(1);
        _exit(0);
    }
    close(ends[1]);
    sink = read(ends[0], ends, 1);
}

static void execs(void) {
    execl("/no/such/program", "missing", NULL);
    repeat(leaf, 7);
    if (system("echo from a shell") != 0) exit(1);
    repeat(leaf, 7);
    execl("/bin/sh", "sh", "-c", "exit 9", NULL);
}

static void (*loaded)(void);

static void* call_loaded(void* unused) {
    for (int i = 0; i < 4; i++) {
        sem_wait(&asked);
        repeat(loaded, 10);
        sem_post(&answered);
    }
    return unused;
}

// One thread loads and unloads, while another holds trace of the old code that it has not handed over.
static void libraries(void) {
    const pthread_t other = spawn(call_loaded, 0);
    for (int i = 0; i < 4; i++) {
        void* library = dlopen(arguments[i % 2], RTLD_NOW);
        loaded = dlsym(library, i % 2 == 0 ? "first" : "second");
        Dl_info where;
        dladdr(loaded, &where);
        printf("%p\n", where.dli_fbase);
        loaded();
        sem_post(&asked);
        sem_wait(&answered);
        dlclose(library);
    }
    pthread_join(other, NULL);
}

static void write_and_run(uint32_t* code) {
    mprotect((void*)((uintptr_t)code & -4096), 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
    code[0] = 0x14000001;  // b .+4
    code[1] = 0xd65f03c0;  // ret
    __builtin___clear_cache((char*)code, (char*)(code + 2));
    repeat((void (*)(void))code, 5);
    repeat(leaf, 5);
}

static void patch(void) {
    repeat(patched, 3);
    write_and_run((uint32_t*)patched);
}

static void next_instruction(void) {
    for (long value = 0; value < 10; value++) branches_to_next(value);
}

static void streams(void) {
    for (int fd = 0; fd < 256; fd++) {
        if (fcntl(fd, F_GETFD) >= 0) printf("%d ", fd);
    }
    printf("%s %s %c\n", arguments[-2], arguments[0], getchar());
    fputs("to stderr\n", stderr);
    exit(42);
}

#define SCENARIO(function) \
    if (strcmp(argv[1], #function) == 0) return function(), 0

int main(int argc, char** argv) {
    if (argc < 2) return 2;
    arguments = argv + 2;
    SCENARIO(threads);
    SCENARIO(many_threads);
    SCENARIO(forks);
    SCENARIO(raises);
    SCENARIO(timers);
    SCENARIO(timeouts);
    SCENARIO(faults);
    SCENARIO(same_fault);
    SCENARIO(status_of_a_crash);
    SCENARIO(slow_to_end);
    SCENARIO(crash);
    SCENARIO(crash_in_thread);
    SCENARIO(crash_in_child);
    SCENARIO(bad_instruction);
    SCENARIO(null_call);
    SCENARIO(abort);
    SCENARIO(self_kill);
    SCENARIO(spin);
    SCENARIO(outlive_recorder);
    SCENARIO(orphan);
    SCENARIO(execs);
    SCENARIO(libraries);
    SCENARIO(patch);
    SCENARIO(next_instruction);
    SCENARIO(streams);
    return 2;
}
