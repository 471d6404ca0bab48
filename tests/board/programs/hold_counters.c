// hold_counters COMMAND...: runs the command while every counter of a four-core Cortex-A53 is taken.
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char** argv) {
    struct perf_event_attr cycles = {.type = PERF_TYPE_HARDWARE, .size = sizeof cycles, .pinned = 1};
    for (int counter = 0; counter < 4 * 7; counter++) {
        if (syscall(SYS_perf_event_open, &cycles, -1, counter / 7, -1, 0) < 0) {
            perror("perf_event_open");
            return 125;
        }
    }
    if (argc > 1) execvp(argv[1], argv + 1);
    return 127;
}
