"""Runs inside GDB, under `cstrace gdb`, and prints as JSON what the commands cost."""
import json
import os
import random
import re
import time
from pathlib import Path

import gdb  # type: ignore[import]


def seconds_of(command: str) -> float:
    start = time.perf_counter()
    gdb.execute(command, to_string=True)
    return time.perf_counter() - start


def main() -> None:
    prompt = time.time()
    total = int(os.environ['INSTRUCTIONS'])
    choose = random.Random(1)
    steps = []
    for _ in range(20):
        steps.append(seconds_of(f'monitor goto {choose.randrange(total // 4, total)}'))
        steps += [seconds_of(command) for command in ('reverse-stepi', 'stepi') for _ in range(20)]
    # No code lies there, so the search reads the whole trace.
    for command in 'monitor goto end', 'break *4':
        gdb.execute(command, to_string=True)
    back = seconds_of('reverse-continue')
    gdb.execute('monitor position')
    peak = re.findall(r'VmHWM:\s+(\d+)', Path(f'/proc/{os.getppid()}/status').read_text())[0]
    print(json.dumps({'prompt': prompt, 'step': max(steps), 'back': back, 'peak_mib': int(peak) / 1024}))


main()
