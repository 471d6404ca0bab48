// A tiny JIT compiler. It writes a function of 10 instructions and calls it 100 times, and then writes one of 20 in the
// same place and calls that 100 times.
//
//     jit jitdump    describes both in jit-PID.dump
//     jit map        names only the first, in /tmp/perf-PID.map, saves it as jit.bin, and stops there
#include <elf.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static uint32_t* const code = (uint32_t*)0x10000000;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static void compile(int instructions) {
    const uint32_t add_one = 0x91000400, ret = 0xd65f03c0;
    for (int i = 0; i < instructions; ++i) code[i] = i + 1 < instructions ? add_one : ret;
    __builtin___clear_cache((char*)code, (char*)(code + instructions));
}

// The sleeps end a fragment of trace on hardware, and give the recorder time to copy the code.
static long call_100_times(void) {
    long total = 0;
    usleep(1000);
    for (int i = 0; i < 100; ++i) total = ((long (*)(long))code)(total);
    usleep(300000);
    return total;
}

static FILE* open_jitdump(void) {
    char path[32];
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    FILE* dump = fopen(path, "w+");
    const uint32_t header[10] = {0x4a695444, 1, sizeof header, EM_AARCH64, 0, getpid()};
    fwrite(header, sizeof header, 1, dump);
    // This mapping tells the recorder where the file is.
    if (mmap(NULL, getpagesize(), PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED) perror(path);
    return dump;
}

static void log_function(FILE* dump, const char* name, uint64_t size) {
    static uint64_t functions;
    const struct {
        uint32_t type, record_size;
        uint64_t time;
        uint32_t pid, tid;
        uint64_t vma, address, size, index;
    } load = {0,
              sizeof load + strlen(name) + 1 + size,
              now(),
              getpid(),
              getpid(),
              (uintptr_t)code,
              (uintptr_t)code,
              size,
              ++functions};
    fwrite(&load, sizeof load, 1, dump);
    fwrite(name, strlen(name) + 1, 1, dump);
    fwrite(code, size, 1, dump);
}

static void write_map_and_bytes(const char* name, unsigned size) {
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    fprintf(fopen(path, "w"), "%lx %x %s\n", (uintptr_t)code, size, name);
    fwrite(code, size, 1, fopen("jit.bin", "w"));
}

int main(int argc, char** argv) {
    FILE* dump = argc > 1 && strcmp(argv[1], "jitdump") == 0 ? open_jitdump() : NULL;
    if (mmap(code, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != code)
        return 1;
    compile(10);
    if (dump == NULL) {
        write_map_and_bytes("add_9", 40);
        return call_100_times() == 900 ? 0 : 1;
    }
    log_function(dump, "add_9", 40);
    const long first = call_100_times();
    compile(20);
    log_function(dump, "add_19", 80);
    return first == 900 && call_100_times() == 1900 ? 0 : 1;
}
