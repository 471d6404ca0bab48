"""Runs inside GDB: seeded random walks of commands, printing every frame at every stop.

WALK is JSON: `starts` are the functions to walk in, in the order that they run, with `steps` commands in each. With
`reverse`, the walk also goes backwards. With `undo`, each stepi is taken back and done again.
"""
import json
import os
import random

import gdb

WALK = json.loads(os.environ['WALK'])
FORWARD = ['step'] * 4 + ['stepi'] * 6 + ['nexti'] * 2 + ['next', 'finish']
BACKWARD = ['reverse-stepi'] * 3 + ['reverse-step', 'reverse-next', 'reverse-nexti', 'reverse-finish']


def frames(inlined=True):
    frame, found = gdb.newest_frame(), []
    while frame:
        if inlined or frame.type() != gdb.INLINE_FRAME:
            name = 'signal' if frame.type() == gdb.SIGTRAMP_FRAME else frame.name()  # QEMU's has no name
            found.append(f'{name}:{frame.pc() % 4096:x}')  # a newer QEMU loads each run at other pages
        frame = frame.older()
    return found


def execute(command):
    return gdb.execute(command, to_string=True)


def has(function, among):
    return any(frame.startswith(f'{function}:') for frame in among)


def check_undoing(before):
    """GDB may take a stepi into an inlined function without moving."""
    if frames(inlined=False) == before:
        return
    after = frames()
    execute('reverse-stepi')
    assert frames(inlined=False) == before, f'reverse-stepi from {after} gives {frames()}, not {before}'
    while frames() != after:
        execute('stepi')


def walk_in(function, choose):
    for _ in range(WALK['steps']):
        command = choose(FORWARD + BACKWARD * WALK['reverse']) if has(function, frames()[1:]) else 'step'
        before = frames(inlined=False)
        execute(command)
        print('STOP', command, *frames(), flush=True)
        if command == 'stepi' and WALK['undo']:
            check_undoing(before)
        if not has(function, frames()) or has('milestone', frames()):
            return


for start in WALK['starts']:
    execute(f'tbreak {start}')
    execute('continue')
    if WALK['reverse']:
        # GDB's recorder stops at the end of its log, so the walk is made within one.
        if WALK['live']:
            execute('record full')
        for each in 'break milestone', 'continue', f'tbreak {start}', 'reverse-continue':
            execute(each)
    walk_in(start, random.Random(f'{WALK["seed"]} {start}').choice)
print('STOP end')
