#pragma once

enum { ROMAN_SIZE = 16 };

// Writes `number` in Roman numerals. Returns 0 if it has none.
int roman(int number, char text[ROMAN_SIZE]);
