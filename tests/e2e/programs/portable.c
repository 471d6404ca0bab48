// Uses all that QEMUs differ in, and runs its own code the same number of times under each.
#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#define TRACED __attribute__((noipa))

static volatile int sink;

TRACED void on_signal(int signal) { sink = signal; }
TRACED void after_exec(void) { sink = 0; }

TRACED void read_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
}

TRACED void* work(void* rounds) {
    for (long i = 0; i < (long)rounds; i++) {
        if (i % 3 == 0) read_clock();
        if (i % 10 == 0) raise(SIGUSR1);
        sink = i & 4 ? (int)i : 7;
    }
    return NULL;
}

int main(int argc, char** argv) {
    signal(SIGUSR1, on_signal);
    work((void*)30);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, work, (void*)300);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    if (argc == 1) return execl(argv[0], argv[0], "again", NULL);
    after_exec();
    return 0;
}
