#include "duration.h"

#include <stdio.h>

static const struct unit {
    char letter;
    uint32_t seconds;
} units[] = {{'d', 86400}, {'h', 3600}, {'m', 60}, {'s', 1}, {0, 0}};

static const struct unit* find_unit(char letter) {
    for (const struct unit* unit = units; unit->letter != 0; ++unit) {
        if (unit->letter == letter) return unit;
    }
    return NULL;
}

enum duration_status duration_parse(const char* text, uint32_t* seconds) {
    if (*text == '\0') return DURATION_EMPTY;
    uint64_t total = 0;
    while (*text != '\0') {
        const char* start = text;
        uint64_t number = 0;
        for (; *text >= '0' && *text <= '9'; ++text) {
            number = number * 10 + (*text - '0');
            if (number > UINT32_MAX) return DURATION_TOO_LONG;
        }
        if (text == start) {
            return DURATION_NO_NUMBER;
        }
        const struct unit* unit = find_unit(*text++);
        if (unit == NULL) return DURATION_BAD_UNIT;
        total += number * unit->seconds;
        if (total > UINT32_MAX) return DURATION_TOO_LONG;
    }
    *seconds = total;
    return DURATION_OK;
}

size_t duration_format(uint32_t seconds, char* text, size_t size) {
    size_t length = 0;
    for (const struct unit* unit = units; unit->letter != 0; ++unit) {
        const uint32_t count = seconds / unit->seconds;
        seconds %= unit->seconds;
        if (count == 0 && (length != 0 || unit->seconds != 1)) continue;
        const int written = snprintf(text + length, size - length, "%u%c", count, unit->letter);
        if (written < 0) return 0;  // LCOV_EXCL_BR_LINE: this format cannot fail
        length += written;
        if (length >= size) return 0;
    }
    return length;
}
