// Runs code of its own, of the C library and of the vdso, and makes a system call: each 50 times.
#include <time.h>
#include <unistd.h>

__attribute__((noinline)) static long tick(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_nsec + getppid();
}

int main(void) {
    long sum = 0;
    for (int i = 0; i < 50; i++) sum |= tick();
    return sum == 0;
}
