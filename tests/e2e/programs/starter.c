// starter HOW PROGRAM: starts PROGRAM in one of the ways that there are. Built for the host, and for AArch64.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

static char* words[] = {"its name", "a b", "", NULL};

__attribute__((noinline)) void before_exec(void) { __asm__ volatile(""); }

static int spawn(const char* program, char** arguments) {
    pid_t child = 0;
    int status = 0;
    const int error = posix_spawn(&child, program, NULL, NULL, arguments, environ);
    return error != 0 ? error : waitpid(child, &status, 0) != child || status != 0;
}

static int spawn_with_arguments(const char* program, int count, char* each) {
    char** many = calloc(count + 1, sizeof *many);
    for (int i = 0; i < count; ++i) many[i] = each;
    const int result = spawn(program, many);
    free(many);
    return result;
}

static void* exec_in_thread(void* program) { exit(execv(program, words)); }

static int copy_to_memory(const char* program) {
    const int from = open(program, O_RDONLY | O_CLOEXEC), to = memfd_create("copy", MFD_CLOEXEC);
    char bytes[4096];
    for (ssize_t size = 0; (size = read(from, bytes, sizeof bytes)) > 0 && write(to, bytes, size) == size;) continue;
    return to;
}

static long pages_mapped(void) {
    long pages = 0;
    FILE* sizes = fopen("/proc/self/statm", "r");
    if (fscanf(sizes, "%ld", &pages) != 1) exit(1);
    fclose(sizes);
    return pages;
}

static int spawn_without_growing(const char* program) {
    pages_mapped();
    spawn(program, words);
    const long before = pages_mapped();
    for (int i = 0; i < 5; ++i) spawn(program, words);
    return pages_mapped() != before;
}

int main(int argc, char** argv) {
    if (argc != 3) return 2;
    const char* how = argv[1];
    char* program = argv[2];
    pthread_t thread;
    before_exec();
    if (strcmp(how, "execv") == 0) execv(program, words);
    if (strcmp(how, "fexecve") == 0) fexecve(open(program, O_RDONLY | O_CLOEXEC), words, environ);
    if (strcmp(how, "memfd") == 0) fexecve(copy_to_memory(program), words, environ);
    if (strcmp(how, "execveat") == 0) execveat(open("/", O_PATH | O_CLOEXEC), program + 1, words, environ, 0);
    if (strcmp(how, "thread") == 0 && pthread_create(&thread, NULL, exec_in_thread, program) == 0) pause();
    if (strcmp(how, "spawn") == 0) return spawn(program, words);
    if (strcmp(how, "system") == 0) return system(program) != 0;
    if (strcmp(how, "many") == 0) return spawn_with_arguments(program, 50000, "x");
    if (strcmp(how, "repeatedly") == 0) return spawn_without_growing(program);
    if (strcmp(how, "debugger") == 0) return ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0;
    if (strcmp(how, "too-long") == 0) {
        static char longer_than_linux_takes[(2 << 20) - 8];
        memset(longer_than_linux_takes, 'x', sizeof longer_than_linux_takes - 1);
        return spawn_with_arguments(program, 2, longer_than_linux_takes) != E2BIG || spawn(program, words);
    }
    perror(how);
    return 1;
}
