// Six threads that each fill a search tree with formatted keys and sort numbers.
//
//     threads ROUNDS
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { thread_count = 6, key_count = 500 };

static long rounds;

static int compare_keys(const void* left, const void* right) { return strcmp(left, right); }
static int compare_numbers(const void* left, const void* right) { return *(const int*)left - *(const int*)right; }

static void* work(void* argument) {
    unsigned seed = *(unsigned*)argument;
    char keys[key_count][16];
    int numbers[key_count];
    for (long round = 0; round < rounds; round++) {
        void* tree = NULL;
        for (int i = 0; i < key_count; i++) {
            numbers[i] = rand_r(&seed) % 100000;
            snprintf(keys[i], sizeof keys[i], "key%d", numbers[i]);
            tsearch(keys[i], &tree, compare_keys);
        }
        qsort(numbers, key_count, sizeof *numbers, compare_numbers);
        for (int i = 0; i < key_count; i++) tdelete(keys[i], &tree, compare_keys);
    }
    return NULL;
}

int main(int argc, char** argv) {
    rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    pthread_t threads[thread_count];
    unsigned seeds[thread_count];
    for (unsigned i = 0; i < thread_count; i++) {
        seeds[i] = i + 1;
        pthread_create(&threads[i], NULL, work, &seeds[i]);
    }
    for (unsigned i = 0; i < thread_count; i++) pthread_join(threads[i], NULL);
    return 0;
}
