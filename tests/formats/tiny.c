// Calls leaf 100 times, and sometimes on every fourth of those. Needs no C library.
static volatile int total;

__attribute__((noinline)) void leaf(void) { total += 1; }

__attribute__((noinline)) void sometimes(void) { total += 2; }

void _start(void) {
    for (int i = 0; i < 100; i++) {
        leaf();
        if (i % 4 == 0) sometimes();
    }
    __asm__ volatile("mov x0, #0; mov x8, #93; svc #0");  // exit(0)
}
