"""Runs a command and measures what it costs."""
import functools
import os
import shlex
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

Command = tuple[str | Path, ...]

# The same for every run, so that a program executes the same instructions each time.
ENVIRONMENT = {'PATH': os.environ.get('PATH', os.defpath), 'LC_ALL': 'C', 'PERF_CONFIG': os.devnull}


class Failure(Exception):
    """A command failed, or two answers differ."""


@dataclass(frozen=True)
class Cost:
    cpu: float  # user and system seconds, of the children that it waited for too
    wall: float
    peak_mib: float
    output: str  # empty unless it was asked for


def failure_of(command: Command, errors: str) -> Failure:
    return Failure(f'{shlex.join(map(str, command))} failed:\n{errors.strip()}')


def output_of(*command: str | Path, **environment: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT | environment)
    if done.returncode:
        raise failure_of(command, done.stderr)
    return done.stdout


def run_once(command: Command, keep_output: bool = False) -> Cost:
    with tempfile.TemporaryFile('w+') as output, tempfile.TemporaryFile('w+') as errors:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=errors, env=ENVIRONMENT,
                                 stdout=output if keep_output else subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        if child.returncode:
            raise failure_of(command, errors.read())
        output.seek(0)
        return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024, output.read())


@functools.cache
def cost_of(*command: str | Path, keep_output: bool = False, seconds: float = 2) -> Cost:
    """The best of up to nine runs: as many as start within `seconds`."""
    # A child of ours would inherit our own peak memory, so the first run is a child of time(1).
    with tempfile.NamedTemporaryFile('r') as peak:
        runs = [run_once(('/usr/bin/time', '--format=%M', f'--output={peak.name}', *command), keep_output)]
        peak_mib = int(peak.read()) / 1024
    while len(runs) < 9 and sum(run.wall for run in runs) < seconds:
        runs.append(run_once(command))
    return Cost(min(run.cpu for run in runs), min(run.wall for run in runs), peak_mib, runs[0].output)
