// A host program for LeakSanitizer, with a second thread that is still alive when it is checked.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

void* volatile block;

static void* wait_for_ever(void* unused) {
    pause();
    return unused;
}

int main(void) {
    pthread_t thread;
    for (int i = 0; i < 10; ++i) block = malloc(100);
    return pthread_create(&thread, NULL, wait_for_ever, NULL);
}
