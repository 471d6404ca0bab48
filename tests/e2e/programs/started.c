// A test in a suite: prints its arguments, calls work() WORK times, and ends as its first argument says.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef WORK
#define WORK 3
#endif

__attribute__((noinline)) void work(void) { __asm__ volatile(""); }

int main(int argc, char** argv) {
    for (int i = 0; i < WORK; ++i) work();
    for (int i = 0; i < argc; ++i) printf("%s%c", argv[i], i + 1 < argc ? '|' : '\n');
    fflush(stdout);
    const char* ending = argc > 1 ? argv[1] : "";
    if (strcmp(ending, "hang") == 0) pause();
    if (strcmp(ending, "crash") == 0) ((void (*volatile)(void))0)();
    return strcmp(ending, "fail") == 0 ? 7 : 0;
}
