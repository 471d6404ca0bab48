#include <stdio.h>
#include <stdlib.h>

#include "roman.h"

int main(int argc, char** argv) {
    for (int i = 1; i < argc; ++i) {
        char text[ROMAN_SIZE];
        if (!roman(atoi(argv[i]), text)) {
            fprintf(stderr, "%s has no Roman numeral\n", argv[i]);
            return 1;
        }
        puts(text);
    }
    return 0;
}
