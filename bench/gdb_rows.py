"""The rows for `cstrace gdb` and `decode --last`. The debugger's are in wall time, since a user waits for them."""
import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from measure import ENVIRONMENT, Command, Cost, cost_of, failure_of
from results import Result, Target, expect, slower
from workloads import Trace


def debugging(cstrace: Path, trace: Trace, profile: Cost) -> Iterator[Result]:
    command: Command = (cstrace, 'gdb', trace.path, '--jobs', '1', '--', '-nx', '-batch', '-x',
                        Path(__file__).with_name('gdb_session.py'))
    start = time.time()
    done = subprocess.run(command, capture_output=True, text=True,
                          env=ENVIRONMENT | {'INSTRUCTIONS': str(trace.instructions)})
    if done.returncode or not done.stdout.count('"prompt"'):
        raise failure_of(command, done.stderr)
    expect(f'whether GDB ran back over all of {trace.path}',
           f'before instruction 1 of {trace.instructions:,}' in done.stderr, True)
    costs = json.loads(next(line for line in done.stdout.splitlines() if '"prompt"' in line))
    prompt, peak = costs['prompt'] - start, costs['peak_mib']
    yield Result('gdb prompt / profile', trace, prompt, profile.wall, peak, prompt / profile.wall,
                 Target(2, at_most=True))
    yield Result('gdb reverse-continue / profile', trace, costs['back'], profile.wall, peak,
                 costs['back'] / profile.wall, Target(3, at_most=True))
    yield Result('gdb slowest step or goto', trace, costs['step'], None, peak, 1000 * costs['step'],
                 Target(50, at_most=True, unit=' ms'))
    yield Result('gdb memory', trace, prompt, None, peak, peak, Target(256, at_most=True, unit=' MiB'))

    last = cost_of(cstrace, 'decode', trace.path, '--jobs', '1', '--disasm', '--last', '100', keep_output=True)
    expect(f'whether the listing of {trace.path} reaches its end', f'{trace.instructions} ' in last.output, True)
    yield slower('decode --last 100 / profile', trace, last, profile, 2)
