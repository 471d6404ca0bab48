"""Programs that start one another, for the tests of following exec and of cstrace as a runner."""
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

from support import cross_compile, tool

PROGRAMS = Path(__file__).parent / 'programs'


def build_programs(folder):
    tool('qemu-aarch64')
    return SimpleNamespace(
        started=cross_compile(folder / 'started', PROGRAMS / 'started.c'),
        guest=cross_compile(folder / 'guest_starter', PROGRAMS / 'starter.c'),
        host=cross_compile(folder / 'host_starter', PROGRAMS / 'starter.c', compiler='cc'),
        forbid=cross_compile(folder / 'forbid', PROGRAMS / 'forbid.c', compiler='cc'))


def script(path, text):
    Path(path).write_text(text)
    Path(path).chmod(0o755)
    return Path(path).absolute()


def total_calls(report):
    """Function name to number of calls, added over the binaries of a profile."""
    counts = Counter()
    for binary in report['binaries']:
        counts.update({function['name']: function['calls'] for function in binary['functions']})
    return counts


def lines_run(lcov):
    """For each file name in an LCOV report, the lines that ran."""
    files = {}
    for line in lcov.splitlines():
        if line.startswith('SF:'):
            lines = files.setdefault(Path(line[3:]).name, set())
        elif line.startswith('DA:') and int(line.split(',')[1]):
            lines.add(int(line[3:].split(',')[0]))
    return files


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
