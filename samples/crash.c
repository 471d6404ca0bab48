// A worker frees a session that it later uses. With the argument "abort" or "call", it crashes in another way.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define TRACED __attribute__((noipa))

struct session {
    int requests;
};

static struct session* volatile current;
static void (*volatile on_close)(void);
static const char* volatile ending = "";

TRACED static void expire(void) {
    free(current);
    current = NULL;
}

TRACED static void check_timeout(int request) {
    if (request == 7) expire();
}

TRACED static int count(struct session* session) {
    if (strcmp(ending, "abort") == 0) abort();
    if (strcmp(ending, "call") == 0) on_close();
    return ++session->requests;  // the crash
}

TRACED static void* serve(void* unused) {
    for (int request = 0;; ++request) {
        check_timeout(request);
        if (count(current) > 100) return unused;
    }
}

int main(int argc, char** argv) {
    if (argc > 1) ending = argv[1];
    current = calloc(1, sizeof *current);
    pthread_t worker;
    pthread_create(&worker, NULL, serve, NULL);
    return pthread_join(worker, NULL);
}
