// threads N [BURST]: three threads call leaf0(), leaf1() and leaf2() N, 2N and 3N times.
// With BURST they sleep briefly after that many calls.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static long calls, burst;
static __thread volatile long total;

__attribute__((noipa)) void leaf0(void) { total++; }
__attribute__((noipa)) void leaf1(void) { total++; }
__attribute__((noipa)) void leaf2(void) { total++; }

static void* work(void* argument) {
    static void (*const leaves[])(void) = {leaf0, leaf1, leaf2};
    const long which = (long)argument;
    for (long i = 1; i <= calls * (which + 1); i++) {
        leaves[which]();
        if (burst != 0 && i % burst == 0) usleep(50);
    }
    return NULL;
}

int main(int argc, char** argv) {
    if (argc < 2) return 2;
    calls = atol(argv[1]);
    burst = argc > 2 ? atol(argv[2]) : 0;
    pthread_t threads[3];
    for (long i = 0; i < 3; i++) pthread_create(&threads[i], NULL, work, (void*)i);
    for (long i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    return 0;
}
