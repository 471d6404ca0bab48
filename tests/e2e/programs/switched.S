// A kernel's task switch, in which tracing stops in one function and starts in another. test_calls.py writes its trace.
    .macro function name
    .globl \name
    .type \name, %function
\name:
    .endm

function main               // 0x1000
    bl __schedule
    bl afterwards
1:  b 1b

function __schedule         // 0x100c
    bl stop_tracing
    bl finish_switch
    ret

function stop_tracing       // 0x1018
    isb
    ret

function finish_switch      // 0x1020
    bl start_tracing
    ret

function start_tracing      // 0x1028
    isb
    ret

function afterwards         // 0x1030
    ret
