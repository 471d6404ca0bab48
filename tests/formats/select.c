// Runs one CSEL ten times, for three of which its condition holds, and then two instructions that it has written.
void _start(void) {
    for (long i = 0; i < 10; i++) __asm__ volatile("cmp %0, #3; csel x0, %0, xzr, lt" : : "r"(i) : "x0", "cc");
    unsigned* code;  // = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
    __asm__ volatile(
        "mov x0, #0; mov x1, #4096; mov x2, #7; mov x3, #0x22; mov x4, #-1; mov x5, #0; mov x8, #222;"
        "svc #0; mov %0, x0"
        : "=r"(code)
        :
        : "x0", "x1", "x2", "x3", "x4", "x5", "x8");
    code[0] = 0xd503201f;  // nop
    code[1] = 0xd65f03c0;  // ret
    ((void (*)(void))code)();
    __asm__ volatile("mov x0, #0; mov x8, #93; svc #0");  // exit(0)
}
