// Built twice, with different names and amounts of work, to be loaded in turn at one address.
#ifndef STEPS
#define STEPS 3
#endif

volatile int sink;

int NAME(void) {
    for (int i = 0; i < STEPS; i++) {
        sink += i;
        if (STEPS > 5 && i % 2 == 0) sink *= 3;
    }
    return sink;
}
