// await FILE PID: waits for the file, and fails if the process ends first. A shell's loop would fork at each look.
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char** argv) {
    if (argc != 3) return 2;
    while (access(argv[1], F_OK) != 0) {
        if (kill(atoi(argv[2]), 0) != 0) return 1;
        usleep(1000);
    }
    return 0;
}
