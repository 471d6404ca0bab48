// Runs until it is killed. Each of a few threads works for a moment, starts its successor and ends.
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { pages = 8, page_size = 4096 };

__attribute__((noinline)) static void work(void) {
    char* memory = mmap(NULL, pages * page_size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int page = 0; page < pages; page++) memory[page * page_size] = 1;
    munmap(memory, pages * page_size);
    for (long i = 0; i < 2000000; i++) __asm__ volatile("");
}

static void* run(void* unused) {
    work();
    usleep(4000);
    pthread_t successor;
    while (pthread_create(&successor, NULL, run, NULL) != 0) usleep(1000);
    pthread_detach(successor);
    return unused;
}

int main(void) {
    for (int i = 0; i < 3; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, run, NULL);
        pthread_detach(thread);
    }
    puts("started");
    fflush(stdout);
    for (;;) pause();
}
