// act WHAT N: small behaviours with known call counts.
//   getppid  N system calls
//   clock    N calls of clock_gettime(), which runs in the vdso
//   hop      N calls of leaf() on each of CPUs 0, 2, 1 and 3
//   fork     N calls of leaf() in the parent, and N of other_leaf() in a child
//   crash    N calls of leaf(), then a fault in doomed(), called from last_words()
//   churn    threads come and go until the file `go` exists; then each of four lines of them calls leaf() N times
//   two_halves  once the file `wait` is gone, N calls of leaf(); makes `half`; once `go` exists, 10000 of other_leaf()
//   kernel   as getppid, then 3N page faults in one_fault(), on pages that the kernel has to free at the exit
//   forever  calls leaf() until it is killed, with a sleep of N microseconds after every thousand
//   idle     sleeps for N milliseconds in epoll_wait(), and prints how often that was interrupted
//   leaderless  the first thread ends, and then another calls leaf() N times
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long count;
static volatile long total;
static sem_t finished;

__attribute__((noipa)) void leaf(void) { total++; }
__attribute__((noipa)) void other_leaf(void) { total--; }
__attribute__((noipa)) void doomed(volatile int* nowhere) { *nowhere = 1; }
__attribute__((noipa)) void last_words(void) {
    doomed(NULL);
    total++;
}

__attribute__((noipa)) void one_fault(volatile char* page) { *page = 1; }

static void repeat(void (*function)(void), long times) {
    for (long i = 0; i < times; i++) function();
}

static void start_thread(void* (*function)(void*)) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, function, NULL) != 0) exit(1);
    pthread_detach(thread);
}

// Each thread starts its successor and ends, so a recorder that misses one misses all that follow.
static void* relay(void* unused) {
    usleep(500);
    if (access("go", F_OK) != 0) {
        start_thread(relay);
    } else {
        repeat(leaf, count);
        sem_post(&finished);
    }
    return unused;
}

static void churn(void) {
    sem_init(&finished, 0, 0);
    for (int i = 0; i < 4; i++) start_thread(relay);
    for (int i = 0; i < 4; i++) {
        while (sem_wait(&finished) != 0) continue;
    }
}

static void* outlive_leader(void* unused) {
    usleep(2000);
    repeat(leaf, count);
    return unused;
}

static void hop(void) {
    static const int cpus[] = {0, 2, 1, 3};
    for (int i = 0; i < 4; i++) {
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET(cpus[i], &one);
        if (sched_setaffinity(0, sizeof one, &one) != 0) exit(1);
        repeat(leaf, count);
    }
}

static void idle(void) {
    const int nothing = epoll_create1(0);
    struct epoll_event event;
    long interruptions = 0;
    for (long i = 0; i < count; i++) interruptions += epoll_wait(nothing, &event, 1, 1) < 0;
    printf("%ld\n", interruptions);
}

// It never leaves its CPU, where leaving would restart its trace.
static void two_halves(void) {
    while (access("wait", F_OK) == 0) usleep(500);
    repeat(leaf, count);
    close(creat("half", 0666));
    while (access("go", F_OK) != 0) {
        for (volatile int i = 0; i < 5000; i++) continue;
    }
    repeat(other_leaf, 10000);
}

static void touch_pages(long pages) {
    char* memory = mmap(NULL, pages * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long i = 0; i < pages; i++) one_fault(memory + 4096 * i);
}

int main(int argc, char** argv) {
    if (argc != 3) return 2;
    const char* what = argv[1];
    count = atol(argv[2]);
    struct timespec now;
    if (strcmp(what, "getppid") == 0) {
        for (long i = 0; i < count; i++) getppid();
    } else if (strcmp(what, "clock") == 0) {
        for (long i = 0; i < count; i++) clock_gettime(CLOCK_MONOTONIC, &now);
    } else if (strcmp(what, "hop") == 0) {
        hop();
    } else if (strcmp(what, "fork") == 0) {
        repeat(fork() == 0 ? other_leaf : leaf, count);
        while (wait(NULL) > 0) continue;
    } else if (strcmp(what, "crash") == 0) {
        repeat(leaf, count);
        last_words();
    } else if (strcmp(what, "churn") == 0) {
        churn();
    } else if (strcmp(what, "two_halves") == 0) {
        two_halves();
    } else if (strcmp(what, "kernel") == 0) {
        for (long i = 0; i < count; i++) getppid();
        touch_pages(3 * count);
    } else if (strcmp(what, "forever") == 0) {
        for (;;) {
            repeat(leaf, 1000);
            if (count != 0) usleep(count);
        }
    } else if (strcmp(what, "leaderless") == 0) {
        start_thread(outlive_leader);
        pthread_exit(NULL);
    } else if (strcmp(what, "idle") == 0) {
        idle();
    } else {
        return 2;
    }
    return 0;
}
