#include "roman.h"

static const int values[] = {1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1};
static const char* const letters[] = {"M", "CM", "D", "CD", "C", "XC", "L", "XL", "X", "IX", "V", "IV", "I"};

int roman(int number, char text[ROMAN_SIZE]) {
    if (number < 1) {
        return 0;
    }
    if (number > 3999) {
        return 0;
    }
    for (int i = 0; number > 0; ++i) {
        for (; number >= values[i]; number -= values[i]) {
            for (const char* letter = letters[i]; *letter != '\0'; ++letter) *text++ = *letter;
        }
    }
    *text = '\0';
    return 1;
}
