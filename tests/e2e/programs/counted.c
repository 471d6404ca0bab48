// counted [y|n] [y|n]: every count follows from this source. The first argument turns an `if`, the second a call
// through a pointer; both come late, after many branches that all runs share.
#define TRACED __attribute__((noipa))

static volatile int sink;
static volatile int inner_trips = 7;

TRACED void common(void) { sink = 1; }
TRACED void rare(void) { sink = 2; }
TRACED void usual_handler(void) { sink = 3; }
TRACED void other_handler(void) { sink = 4; }
TRACED void extra(void) { sink = 5; }

static void (*volatile handlers[])(void) = {usual_handler, other_handler};

TRACED void work(int rounds) {
    for (int round = 0; round < rounds; round++) {
        if (round % 10 == 0) {  // one in ten
            rare();
        } else {
            common();
        }
        handlers[round % 4 == 0]();
        for (int trip = 0; trip < inner_trips; trip++) {
            sink = trip;
        }
    }
}

TRACED void ends_in_if(void) {
    int trip = 0;
    while (trip < inner_trips) {
        trip++;
        if (trip & 1) sink = trip;
    }
}

TRACED void decide(char first, char second) {
    if (first == 'y') {  // the runs part here
        extra();
    }
    handlers[second & 1]();  // or here
    sink = 0;
}

int main(int argc, char** argv) {
    work(1000);
    if (argc == 2) ends_in_if();
    if (argc > 2) {
        decide(argv[1][0], argv[2][0]);
    }
    return 0;
}
