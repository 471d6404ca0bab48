// These tests leave some branches of duration.c uncovered, so that the report has something to show.
#include "duration.h"

#include <stdio.h>
#include <string.h>

static int failures;

static void check_parse(const char* text, enum duration_status status, uint32_t expected) {
    uint32_t seconds = 0;
    if (duration_parse(text, &seconds) == status && seconds == expected) return;
    printf("FAILED: parsing \"%s\"\n", text);
    ++failures;
}

static void check_format(uint32_t seconds, const char* expected) {
    char text[32];
    if (duration_format(seconds, text, sizeof text) == strlen(expected) && strcmp(text, expected) == 0) return;
    printf("FAILED: formatting %u\n", seconds);
    ++failures;
}

int main(void) {
    check_parse("90s", DURATION_OK, 90);
    check_parse("1h30m", DURATION_OK, 5400);
    check_parse("2d", DURATION_OK, 172800);
    check_parse("", DURATION_EMPTY, 0);
    check_parse("5x", DURATION_BAD_UNIT, 0);
    check_parse("50000d", DURATION_TOO_LONG, 0);
    check_format(0, "0s");
    check_format(5400, "1h30m");
    check_format(90061, "1d1h1m1s");
    return failures != 0;
}
