// Calls handle() 200 times. The argument says what goes wrong in call 124.
#include <unistd.h>

#define TRACED __attribute__((noipa))

volatile long sink;

TRACED void work(int amount) {
    for (int i = 0; i < amount; i++) sink += i;  // the loop of work
}

TRACED void rehash(void) { work(20000); }

TRACED void quick_handler(void) { sink++; }

TRACED void slow_handler(void) { work(20000); }

// Calls part here first, and to little effect.
TRACED void hash(int request) {
    for (int bits = request; bits != 0; bits >>= 1) {
        if (bits & 1) sink++;
    }
}

TRACED void scan(int count) {
    for (int i = 0; i < count; i++) {  // the loop of scan
        if (i % 3 == 0) work(1);
    }
}

int entries[] = {20, 20000};
void (*handlers[])(void) = {quick_handler, slow_handler};

TRACED void handle(int request, char fault) {
    hash(request);
    scan(entries[fault == 'l']);
    if (fault == 'b') rehash();  // the rare branch
    handlers[fault == 'i']();    // the indirect call
    if (fault == 's') usleep(50000);
    if (fault == 'x') _exit((rehash(), 0));
}

int main(int argc, char** argv) {
    for (int request = 1; request <= 200; request++) handle(request, request == 124 ? argv[argc - 1][0] : 0);
}
