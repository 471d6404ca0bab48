// A threaded bytecode interpreter, so nearly every branch is indirect. Its program adds up the lengths of Collatz
// sequences.
//
//     interp [LAST_START]
#include <stdio.h>
#include <stdlib.h>

enum { PUSH, LOAD, STORE, ADD, MULTIPLY, HALVE, IS_ODD, IS_LESS, JUMP, JUMP_IF_ZERO, HALT };
enum { limit, start, value, steps, variable_count };
enum { outer = 0, inner = 18, even = 49, finish = 56 };

// clang-format off
static const int collatz[] = {
    [outer] = LOAD, start, LOAD, limit, IS_LESS, JUMP_IF_ZERO, finish,
    LOAD, start, PUSH, 1, ADD, STORE, start,
    LOAD, start, STORE, value,
    [inner] = PUSH, 1, LOAD, value, IS_LESS, JUMP_IF_ZERO, outer,
    LOAD, steps, PUSH, 1, ADD, STORE, steps,
    LOAD, value, IS_ODD, JUMP_IF_ZERO, even,
    LOAD, value, PUSH, 3, MULTIPLY, PUSH, 1, ADD, STORE, value, JUMP, inner,
    [even] = LOAD, value, HALVE, STORE, value, JUMP, inner,
    [finish] = LOAD, steps, HALT,
};
// clang-format on

static long run(const int* program, long* variables) {
    static const void* const handlers[] = {&&push,   &&load,    &&store, &&add,          &&multiply, &&halve,
                                           &&is_odd, &&is_less, &&jump,  &&jump_if_zero, &&halt};
    long stack[16] = {0};
    long* top = stack;
    const int* next = program;
    goto* handlers[*next++];
push:
    *++top = *next++;
    goto* handlers[*next++];
load:
    *++top = variables[*next++];
    goto* handlers[*next++];
store:
    variables[*next++] = *top--;
    goto* handlers[*next++];
add:
    top--;
    top[0] += top[1];
    goto* handlers[*next++];
multiply:
    top--;
    top[0] *= top[1];
    goto* handlers[*next++];
halve:
    *top /= 2;
    goto* handlers[*next++];
is_odd:
    *top &= 1;
    goto* handlers[*next++];
is_less:
    top--;
    top[0] = top[0] < top[1];
    goto* handlers[*next++];
jump:
    next = program + *next;
    goto* handlers[*next++];
jump_if_zero:
    next = *top-- == 0 ? program + *next : next + 1;
    goto* handlers[*next++];
halt:
    return *top;
}

int main(int argc, char** argv) {
    long variables[variable_count] = {[limit] = argc > 1 ? strtol(argv[1], NULL, 10) : 100};
    printf("%ld steps\n", run(collatz, variables));
    return 0;
}
