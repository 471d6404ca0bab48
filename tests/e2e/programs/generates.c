// Writes code and runs it, in the ways that compilers do. The first argument says which.
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { page_words = 1024, size = 64 * 4096 };
static const uint32_t nop = 0xd503201f, ret = 0xd65f03c0, skip_one = 0x14000002;

static uint32_t* code;
static sem_t asked, answered;

// `length` instructions, of which the last returns.
static void emit(long at, long length) {
    for (long i = 0; i < length; i++) code[at + i] = i == length - 1 ? ret : nop;
    __builtin___clear_cache((char*)(code + at), (char*)(code + at + length));
}

static void run(long at) { ((void (*)(void))(code + at))(); }

// Through many pages, with functions that cross from one to the next.
static void appends(void) {
    for (long at = 0; at + 301 < size / 4; at += 301) {
        emit(at, 301);
        run(at);
        run(at / 602 * 301);
    }
}

static void rewrites(void) {
    for (long length = 1; length < 40; length++) {
        emit(page_words - 20, length * 7 % 40);
        run(page_words - 20);
    }
}

// The code around the change has run, and runs again.
static void patches(void) {
    emit(0, 9);
    emit(9, 5);
    for (int i = 0; i < 10; i++) {
        run(0);
        run(9);
        code[3] = i % 2 == 0 ? skip_one : nop;
        __builtin___clear_cache((char*)code, (char*)(code + 4));
        run(2);
    }
}

// Parent and child each put something else after the code that they share.
static void forks(void) {
    emit(0, 4);
    run(0);
    const int is_child = fork() == 0;
    emit(4, is_child ? 3 : 11);
    run(4);
    run(0);
    wait(NULL);
}

static void* run_when_asked(void* unused) {
    for (int i = 0; i < 20; i++) {
        sem_wait(&asked);
        run(0);
        sem_post(&answered);
    }
    return unused;
}

// One thread holds trace of each version while another replaces it.
static void threads(void) {
    pthread_t other;
    pthread_create(&other, NULL, run_when_asked, NULL);
    for (int i = 0; i < 20; i++) {
        emit(0, 30 - i);
        if (i % 2 == 0) run(0);
        sem_post(&asked);
        sem_wait(&answered);
    }
    pthread_join(other, NULL);
}

static void remaps(void) {
    for (long length = 1; length < 10; length++) {
        emit(0, length);
        run(0);
        if (length % 2 == 0) munmap(code, size);
        code = mmap(code, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    }
}

static void nameless_file(void) {
    const int file = memfd_create("code", 0);
    if (ftruncate(file, size) != 0) _exit(1);
    code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_SHARED, file, 0);
    rewrites();
}

static void killed(void) {
    rewrites();
    raise(SIGKILL);
}

#define SCENARIO(function) \
    if (strcmp(argv[1], #function) == 0) return function(), 0

int main(int argc, char** argv) {
    if (argc < 2) return 2;
    code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    SCENARIO(appends);
    SCENARIO(rewrites);
    SCENARIO(patches);
    SCENARIO(forks);
    SCENARIO(threads);
    SCENARIO(remaps);
    SCENARIO(nameless_file);
    SCENARIO(killed);
    return 2;
}
