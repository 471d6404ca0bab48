// Each letter of the argument takes one path, so a test knows every count. It fails if there is an 'f'.
#include <stdio.h>

static int total;

static inline __attribute__((always_inline)) void add_digit(char digit) {
    if (digit > '4') total += 2;
    total += 1;
}

int main(int argc, char** argv) {
    int status = 0;
    for (const char* letter = argv[argc - 1]; *letter != '\0'; ++letter) {
        if (*letter == 'a') {
            puts("apple");
        }
        if (*letter == 'b') {
            puts("banana");
        }
        if (*letter == 'f') status = 3;
        if (*letter == 'd') add_digit('3');
        if (*letter == 'D') add_digit('7');
    }
    return status;
}
