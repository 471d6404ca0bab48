// For random walks in a debugger, as C and as C++: recursion, callbacks through the C library, a switch, tail calls and
// a frame of variable size. It makes no system call, which GDB's own recorder could not follow.
#include <stdlib.h>

#define TRACED __attribute__((noipa))

#ifndef ROUNDS
#define ROUNDS 40
#endif

static volatile unsigned sink;

TRACED static unsigned mix(unsigned value) {
    switch (value % 5) {
    case 0: return value * 31;
    case 1: return value >> 1;
    case 2: sink = value; return 7;
    case 3: return ~value;
    default: return value + sink;
    }
}

TRACED static unsigned mix_twice(unsigned value) { return mix(mix(value) + 1); }

static inline unsigned larger(unsigned left, unsigned right) {
    if (left > right) return mix(left);
    return right;
}

TRACED static int compare(const void* left, const void* right) {
    return (int)(mix_twice(*(const unsigned*)left) % 16) - (int)(*(const unsigned*)right % 16);
}

TRACED static unsigned search(unsigned count) {
    unsigned* values = (unsigned*)__builtin_alloca(count * sizeof *values);
    for (unsigned index = 0; index < count; ++index) values[index] = mix(index + sink);
    qsort(values, count, sizeof *values, compare);
    return values[0];
}

TRACED static unsigned descend(unsigned depth) {
    if (depth == 0) return search(3);
    const unsigned left = descend(depth - 1);
    return larger(left, mix_twice(depth)) + descend(depth / 2);
}

TRACED static void milestone(void) { sink = 0; }

TRACED void walk(void) {
    for (unsigned round = 0; round < ROUNDS; ++round) {
        sink = descend(round % 4);
        sink = mix_twice(round);
        if (round % 1000 == 2) milestone();
    }
}

int main(void) {
    walk();
    return 0;
}
