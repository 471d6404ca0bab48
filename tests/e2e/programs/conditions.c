// Runs conditions with no branch, a known number of times each way. The first argument says how.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// Each is at the label of its name. The flags of each but the last are overwritten before anything else could see them.
void mixture(long value);
// Adds 1 to held[N] if condition N holds with these flags.
void every_condition(long nzcv, long* held);
void many_sites(long value);
__asm__(
    ".macro function name\n .global \\name\n .type \\name, %function\n \\name:\n .endm\n"
    "function mixture\n scvtf d0, x0\n fmov d1, #4.0\n"
    "  cmp x0, #1\n below_1: csel x1, x0, xzr, lt\n"
    "  cmp x0, #2\n not_2: cset x2, eq\n"
    "  cmp x0, #3\n from_3: ccmp x0, #6, #0, ge\n just_6: csneg x3, x1, x2, eq\n"
    "  fcmp d0, d1\n above_4: fcsel d2, d0, d1, gt\n"
    "  fcmp d0, d1\n up_to_4: fccmp d0, d0, #0, ls\n"
    "  cmp x0, #8\n below_8: ccmn x0, x1, #4, lo\n"
    "  always: csel x1, x1, x2, al\n ret\n"
    "function every_condition\n lsl x0, x0, #28\n msr nzcv, x0\n"
    "  .irp cond, eq, ne, cs, cc, mi, pl, vs, vc, hi, ls, ge, lt, gt, le\n"
    "  ldr x2, [x1]\n add x3, x2, #1\n on_\\cond: csel x2, x3, x2, \\cond\n str x2, [x1], #8\n .endr\n ret\n"
    "function many_sites\n .rept 10000\n cmp x0, #1\n csel x1, x0, xzr, lt\n .endr\n ret\n");

static void* ten_values(void* times) {
    for (long i = 0; i < 10 * (long)times; i++) mixture(i % 10);
    return NULL;
}

static void flags(void) {
    long held[14] = {0};
    for (long nzcv = 0; nzcv < 16; nzcv++) {
        for (long times = 0; times < 1 << nzcv % 8; times++) every_condition(nzcv, held);
        for (long times = 0; times < nzcv * nzcv; times++) every_condition(nzcv, held);
    }
    for (int i = 0; i < 14; i++) printf("%ld\n", held[i]);
}

// More threads than QEMU first has room for in a scoreboard.
static void threads(void) {
    pthread_t all[20];
    for (int i = 0; i < 20; i++) pthread_create(&all[i], NULL, ten_values, (void*)1000);
    for (int i = 0; i < 20; i++) pthread_join(all[i], NULL);
}

static void libraries(char** paths) {
    for (int i = 0; i < 4; i++) {
        void* library = dlopen(paths[i % 2], RTLD_NOW);
        ((void (*)(long))dlsym(library, "mixture"))(i % 2 == 0 ? 0 : 9);
        dlclose(library);
    }
}

int main(int argc, char** argv) {
    if (argc < 2) return 2;
    const char* scenario = argv[1];
    if (strcmp(scenario, "libraries") == 0) return libraries(argv + 2), 0;
    ten_values((void*)1);
    if (strcmp(scenario, "flags") == 0) flags();
    if (strcmp(scenario, "threads") == 0) threads();
    if (strcmp(scenario, "killed") == 0) raise(SIGKILL);
    if (strcmp(scenario, "exec") == 0) execl(argv[0], argv[0], "plain", NULL);
    if (strcmp(scenario, "fork") == 0) {
        ten_values(fork() == 0 ? (void*)2 : (void*)4);
        wait(NULL);
    }
    for (long i = 0; strcmp(scenario, "many") == 0 && i < 3; i++) many_sites(i);
    return 0;
}
