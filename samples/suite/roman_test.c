// roman_test NUMBER EXPECTED
#include "roman.h"

#include <stdlib.h>
#include <string.h>

int main(int argc, char** argv) {
    char text[ROMAN_SIZE];
    return argc != 3 || !roman(atoi(argv[1]), text) || strcmp(text, argv[2]) != 0;
}
