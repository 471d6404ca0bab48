// rare WHAT N: long runs in which something happens once.
//   call     N calls of usual(), one of rare() by way of first_step() and second_step(), and N more of usual()
//   thread   the same, in a second thread
//   crowd    the same, in a thread that then ends, while two others are busy
//   thrice   the same, three times over, with a rest after each
//   wait     as call, once the file `wait` is gone
//   library  as call, with getppid() in place of rare()
//   slow     2000 requests, of which number 1234 makes handle() call rehash(), which loops N times
//   tail     the same through forward(), which ends in a tail call
//   worker   a child crashes in doomed(), and then its parent makes N calls of usual()
//   workers  the same, while two other threads are busy
//   hot      N rounds of twelve functions, of which each is a third hotter than the last
// It prints the microseconds that this took.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))

static long count;
static volatile long total;

APART void usual(void) { total++; }

// QEMU is slow throughout a page that has a breakpoint, so this has a page to itself.
APART __attribute__((aligned(4096))) void rare(void) { total--; }

APART __attribute__((aligned(4096))) void second_step(int in_library) {
    if (in_library) {
        getppid();
    } else {
        rare();
    }
    total++;
}

APART void first_step(int in_library) {
    second_step(in_library);
    total++;
}

static void* run_past_rare_call(void* in_library) {
    for (long i = 0; i < count; i++) usual();
    first_step(in_library != NULL);
    for (long i = 0; i < count; i++) usual();
    return NULL;
}

APART void busy(void) {}

static void* keep_busy(void* unused) {
    for (;;) busy();
    return unused;
}

// They get going first, so that each has more trace than a snapshot keeps.
static void start_crowd(void) {
    pthread_t thread;
    for (int i = 0; i < 2; i++) pthread_create(&thread, NULL, keep_busy, NULL);
    for (long i = 0; i < count; i++) busy();
}

static void* end_with_rare_call(void* unused) {
    for (long i = 0; i < count; i++) usual();
    first_step(0);
    return unused;
}

static void run_in_thread(void* (*function)(void*)) {
    pthread_t thread;
    pthread_create(&thread, NULL, function, NULL);
    pthread_join(thread, NULL);
}

APART void lookup(void) {
    for (int i = 0; i < 20; i++) total++;
}

APART void rehash(void) {
    for (long i = 0; i < count; i++) total++;
}

APART void handle(int request) {
    lookup();
    if (request == 1234) rehash();
    total++;
}

APART __attribute__((optimize("O2"))) void forward(int request) { handle(request); }

APART void doomed(volatile int* nowhere) { *nowhere = 1; }

static void lose_worker(void) {
    if (fork() == 0) doomed(NULL);
    wait(NULL);
    for (long i = 0; i < count; i++) usual();
}

#define HOT(n)                                        \
    APART void hot##n(int loops) {                    \
        for (int i = 0; i < loops; i++) total += (n); \
    }
HOT(1)
HOT(2)
HOT(3)
HOT(4)
HOT(5)
HOT(6)
HOT(7)
HOT(8)
HOT(9)
HOT(10)
HOT(11)
HOT(12)

static void heat(void) {
    void (*const functions[])(int) = {hot1, hot2, hot3, hot4, hot5, hot6, hot7, hot8, hot9, hot10, hot11, hot12};
    for (long round = 0; round < count; round++) {
        for (int i = 0, loops = 12; i < 12; i++, loops += loops / 3) functions[i](loops);
    }
}

static long microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int main(int argc, char** argv) {
    if (argc != 3) return 2;
    const char* what = argv[1];
    count = atol(argv[2]);
    while (strcmp(what, "wait") == 0 && access("wait", F_OK) == 0) usleep(500);
    const long start = microseconds();
    if (strcmp(what, "call") == 0 || strcmp(what, "wait") == 0) {
        run_past_rare_call(NULL);
    } else if (strcmp(what, "library") == 0) {
        run_past_rare_call(argv);
    } else if (strcmp(what, "thread") == 0) {
        run_in_thread(run_past_rare_call);
    } else if (strcmp(what, "crowd") == 0) {
        start_crowd();
        run_in_thread(end_with_rare_call);
        usleep(1000);
    } else if (strcmp(what, "thrice") == 0) {
        for (int i = 0; i < 3; i++, usleep(20000)) run_past_rare_call(NULL);
    } else if (strcmp(what, "slow") == 0 || strcmp(what, "tail") == 0) {
        for (int request = 0; request < 2000; request++) (what[0] == 's' ? handle : forward)(request);
    } else if (strcmp(what, "worker") == 0) {
        lose_worker();
    } else if (strcmp(what, "workers") == 0) {
        start_crowd();
        lose_worker();
    } else if (strcmp(what, "hot") == 0) {
        heat();
    } else {
        return 2;
    }
    printf("%ld\n", microseconds() - start);
    return 0;
}
