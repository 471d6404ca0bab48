// workload [N]: calls leaf() N times.
#include <stdlib.h>

volatile unsigned long total;

__attribute__((noinline)) void leaf(unsigned long i) { total += i; }

int main(int argc, char** argv) {
    const unsigned long calls = argc > 1 ? strtoul(argv[1], NULL, 0) : 100;
    for (unsigned long i = 0; i < calls; i++) leaf(i);
    return 0;
}
