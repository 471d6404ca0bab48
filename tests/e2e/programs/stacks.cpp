// Leaves functions in every way that a call tree has to survive. Built with -O2, so that tail calls are jumps.
#include <csetjmp>
#include <csignal>
#include <cstdlib>

#define TRACED extern "C" __attribute__((noipa))

namespace {

volatile int sink;
std::jmp_buf retry;

struct Guard {
    ~Guard();
};

}  // namespace

TRACED void leaf() { sink = 1; }

TRACED void recurse(int depth) {
    depth > 1 ? recurse(depth - 1) : leaf();
    sink = 0;
}

TRACED void tail_second() { leaf(); }
TRACED void tail_first() { tail_second(); }

TRACED bool is_odd(unsigned number);
TRACED bool is_even(unsigned number) { return number == 0 || is_odd(number - 1); }
TRACED bool is_odd(unsigned number) { return number != 0 && is_even(number - 1); }

TRACED void on_signal(int /*number*/) {
    leaf();
    sink = 0;
}
TRACED void after_signal() { sink = 2; }
TRACED void signalled() {
    std::signal(SIGUSR1, on_signal);
    std::raise(SIGUSR1);
    after_signal();
    sink = 0;
}

// The outermost call sets the jump, so that the innermost frame of this function is the wrong place to land.
TRACED void after_jump() { sink = 3; }
TRACED void jumper(int depth) {
    if (depth == 0) std::longjmp(retry, 1);
    if (depth < 2 || setjmp(retry) == 0) jumper(depth - 1);
    after_jump();
    sink = 0;
}

TRACED void clean_up() { sink = 4; }
TRACED void after_catch() { sink = 5; }
inline Guard::~Guard() { clean_up(); }
TRACED void thrower(int depth) {
    const Guard guard;
    if (depth == 1) throw 1;
    thrower(depth - 1);
}
TRACED void catcher() {
    try {
        thrower(2);
    } catch (...) {
        after_catch();
    }
    sink = 0;
}

TRACED void finish() { sink = 6; }

int main(int argc, char** argv) {
    recurse(argc > 1 ? std::atoi(argv[1]) : 3);
    tail_first();
    is_even(100);
    signalled();
    jumper(2);
    catcher();
    finish();
    return 0;
}
