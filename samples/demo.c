// Grades some scores. Nobody here scores below zero, so one branch is never taken: coverage shows which.
#include <stdio.h>

static char grade(int score) {
    if (score < 0) {
        return '?';
    }
    if (score >= 70) {
        return 'A';
    }
    if (score >= 50) {
        return 'B';
    }
    return 'C';
}

int main(void) {
    static const int scores[] = {82, 47, 65, 91, 58};
    for (unsigned i = 0; i < sizeof scores / sizeof *scores; i++) {
        printf("%d: %c\n", scores[i], grade(scores[i]));
    }
    return 0;
}
