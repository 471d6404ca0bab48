// Bare-metal code with an interrupt handler. It is never run: recordings.py writes its trace.
    .macro function name
    .globl \name
    .type \name, %function
\name:
    .endm

function main
    nop
    bl work
1:  b 1b

function work
    nop
    nop
    ret

function vector
    bl acknowledge
    eret

function acknowledge
    ret
