// touch_pages N: takes N page faults in touch().
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

__attribute__((noinline)) void touch(volatile char* page) { *page = 1; }

int main(int argc, char** argv) {
    const long size = sysconf(_SC_PAGESIZE);
    char* page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long faults = argc > 1 ? atol(argv[1]) : 0; faults > 0; faults--) {
        touch(page);
        madvise(page, size, MADV_DONTNEED);
    }
    return 0;
}
