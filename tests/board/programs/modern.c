// modern: runs instructions from after Armv8.0, in modern(). On a CPU without them, the hints do nothing.
static long word;

__attribute__((noipa)) void modern(long* place) {
    __asm__ volatile(
        ".arch armv8.5-a\n bti c\n paciasp\n autiasp\n"
        "ldaddal x1, x2, [%0]\n casal x1, x2, [%0]\n swp x1, x2, [%0]"
        :
        : "r"(place)
        : "x1", "x2", "memory");
}

int main(void) {
    modern(&word);
    return 0;
}
