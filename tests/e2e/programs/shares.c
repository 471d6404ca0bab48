// shares ROUNDS: spends three times as long in three() as in one(), since both run the same loop.
#include <stdlib.h>

#define SPIN(times)                                \
    unsigned long state = 1;                       \
    for (long i = 0; i < (times); i++) {           \
        state = state * 6364136223846793005UL + 1; \
        __asm__ volatile("" : "+r"(state));        \
    }                                              \
    volatile unsigned long on_stack = state;       \
    return on_stack

__attribute__((noinline, aligned(64))) unsigned long three(void) { SPIN(300000); }
__attribute__((noinline, aligned(64))) unsigned long one(void) { SPIN(100000); }
__attribute__((noinline)) unsigned long both(void) { return three() + one(); }

int main(int argc, char** argv) {
    for (long rounds = argc > 1 ? atol(argv[1]) : 1; rounds > 0; rounds--) both();
    return 0;
}
