// Counts the tokens of some generated text. Its common cases are tested last, and called through a table, so a compiler
// that knows the profile can do much better than one that does not.
//
//     tokens [ROUNDS]
#include <stdio.h>
#include <stdlib.h>

enum { text_size = 1 << 16 };
enum Kind { comment, string, number, space, word, kind_count };

static char text[text_size + 1];

static int is_letter(char c) { return c >= 'a' && c <= 'z'; }
static int is_digit(char c) { return c >= '0' && c <= '9'; }

static const char* skip_until(const char* at, char end) {
    do {
        at++;
    } while (*at != end && *at != '\0');
    return *at == end ? at + 1 : at;
}

static const char* skip_comment(const char* at) { return skip_until(at, '\n'); }
static const char* skip_string(const char* at) { return skip_until(at, '"'); }
static const char* skip_space(const char* at) { return at + 1; }

static const char* skip_number(const char* at) {
    while (is_digit(*at)) {
        at++;
    }
    return at;
}

static const char* skip_word(const char* at) {
    while (is_letter(*at)) {
        at++;
    }
    return at;
}

const char* (*skippers[kind_count])(const char*) = {skip_comment, skip_string, skip_number, skip_space, skip_word};

static enum Kind kind_of(char c) {
    if (c == '#') {
        return comment;
    }
    if (c == '"') {
        return string;
    }
    if (is_digit(c)) {
        return number;
    }
    return is_letter(c) ? word : space;
}

static void generate(void) {
    static const char* const pieces[] = {"a ", "trace ", "of ", "every ", "branch ", "is ", "exact ", "42 "};
    unsigned state = 1;
    for (size_t size = 0; size < text_size - 32;) {
        state = state * 1103515245 + 12345;
        const unsigned choice = state >> 16;
        const char* piece = choice % 997 == 0 ? "\"quoted\" # remark\n" : pieces[choice % 8];
        while (*piece != '\0') {
            text[size++] = *piece++;
        }
    }
}

int main(int argc, char** argv) {
    long counts[kind_count] = {0};
    generate();
    for (long rounds = argc > 1 ? atol(argv[1]) : 20; rounds > 0; rounds--) {
        for (const char* at = text; *at != '\0';) {
            const enum Kind kind = kind_of(*at);
            counts[kind]++;
            at = skippers[kind](at);
        }
    }
    printf("%ld words, %ld numbers, %ld strings\n", counts[word], counts[number], counts[string]);
    return 0;
}
