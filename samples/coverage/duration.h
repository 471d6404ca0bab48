// Durations as people write them: "90s", "1h30m", "2d".
#pragma once

#include <stddef.h>
#include <stdint.h>

enum duration_status { DURATION_OK, DURATION_EMPTY, DURATION_NO_NUMBER, DURATION_BAD_UNIT, DURATION_TOO_LONG };

enum duration_status duration_parse(const char* text, uint32_t* seconds);

// Returns the length of the text, or 0 if it does not fit in `size` bytes.
size_t duration_format(uint32_t seconds, char* text, size_t size);
