// four N [BURST]: waits until the file `wait` is gone; then four threads call leaf0() to leaf3(), N times each.
// With BURST they sleep briefly after that many calls. Prints the microseconds that the calls took.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static long calls, burst;
static __thread volatile long total;

__attribute__((noipa)) void leaf0(void) { total++; }
__attribute__((noipa)) void leaf1(void) { total++; }
__attribute__((noipa)) void leaf2(void) { total++; }
__attribute__((noipa)) void leaf3(void) { total++; }

static void* work(void* argument) {
    static void (*const leaves[])(void) = {leaf0, leaf1, leaf2, leaf3};
    while (access("wait", F_OK) == 0) usleep(500);
    for (long i = 1; i <= calls; i++) {
        leaves[(long)argument]();
        if (burst != 0 && i % burst == 0) usleep(50);
    }
    return NULL;
}

static long microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int main(int argc, char** argv) {
    if (argc < 2) return 2;
    calls = atol(argv[1]);
    burst = argc > 2 ? atol(argv[2]) : 0;
    const long start = microseconds();
    pthread_t threads[4];
    for (long i = 0; i < 4; i++) pthread_create(&threads[i], NULL, work, (void*)i);
    for (long i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    printf("%ld\n", microseconds() - start);
    return 0;
}
