// Branchy code that goes in and out of libc: it formats, sorts, hashes and compresses random words.
//
//     mix [ROUNDS]
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { word_count = 2000, word_size = 16, table_size = 4096, window_slots = 1024, shortest_match = 3 };

static char words[word_count][word_size];
static char text[word_count * word_size];

static uint32_t next_random(void) {
    static uint32_t state = 1;
    state ^= state << 13;
    state ^= state >> 17;
    state ^= state << 5;
    return state;
}

static void make_words(void) {
    static const char* const stems[] = {"trace", "sink", "funnel", "atom", "branch", "frame", "sync"};
    for (int i = 0; i < word_count; i++) {
        const char* stem = stems[next_random() % 7];
        snprintf(words[i], word_size, "%s%u", stem, next_random() % 300);
    }
}

static int compare_words(const void* left, const void* right) { return strcmp(left, right); }

static uint32_t hash(const char* bytes, size_t size) {
    uint32_t value = 2166136261U;
    for (size_t i = 0; i < size; i++) value = (value ^ (uint8_t)bytes[i]) * 16777619U;
    return value;
}

static unsigned count_distinct(void) {
    const char* table[table_size] = {0};
    unsigned distinct = 0;
    for (int i = 0; i < word_count; i++) {
        uint32_t slot = hash(words[i], strlen(words[i])) % table_size;
        while (table[slot] && strcmp(table[slot], words[i]) != 0) slot = (slot + 1) % table_size;
        if (!table[slot]) distinct++;
        table[slot] = words[i];
    }
    return distinct;
}

static size_t join_words(void) {
    size_t size = 0;
    for (int i = 0; i < word_count; i++) {
        const size_t length = strlen(words[i]);
        memcpy(text + size, words[i], length);
        size += length;
        text[size++] = ' ';
    }
    return size;
}

// The size of the text after LZ77, with one byte for a literal and three for a match.
static size_t compressed_size(size_t size) {
    size_t last_seen[window_slots] = {0};
    size_t total = 0;
    for (size_t at = 1; at + shortest_match < size;) {
        size_t* earlier = &last_seen[hash(text + at, shortest_match) % window_slots];
        size_t length = 0;
        while (at + length < size && text[*earlier + length] == text[at + length]) length++;
        *earlier = at;
        total += length < shortest_match ? 1 : 3;
        at += length < shortest_match ? 1 : length;
    }
    return total;
}

int main(int argc, char** argv) {
    const long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    unsigned long distinct = 0;
    unsigned long compressed = 0;
    for (long round = 0; round < rounds; round++) {
        make_words();
        distinct += count_distinct();
        qsort(words, word_count, word_size, compare_words);
        compressed += compressed_size(join_words());
    }
    printf("%lu distinct words, %lu bytes compressed\n", distinct, compressed);
    return 0;
}
