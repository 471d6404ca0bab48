"""Adds up many traces on Dask, into the profile that `cstrace profile --format json` gives for them all."""
import argparse
import contextlib
import importlib.util
import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cstrace


def say(message: str) -> None:
    """Names come from traces, and must not drive the terminal."""
    text = ''.join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in message)
    print(text, file=sys.stderr)


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog='python3 -m cstrace.cluster', description=__doc__)
    parser.add_argument('traces', nargs='+', metavar='TRACE', help='traces, their folders and stored profiles')
    parser.add_argument('-o', '--output', required=True, metavar='FILE', help='compressed if it ends in .json.zst')
    where = parser.add_mutually_exclusive_group()
    where.add_argument('--scheduler', metavar='ADDRESS', help='use this cluster, not one on loopback')
    where.add_argument('-j', '--jobs', type=int, metavar='N', help='workers of the local cluster (default: each CPU)')
    parser.add_argument('--symfs', action='append', default=[], metavar='DIR', help='look for binaries here')
    parser.add_argument('--vmlinux', metavar='FILE', help='the traced kernel, as an ELF file')
    parser.add_argument('--debuginfod', action='store_true', help="fetch what is missing from DEBUGINFOD_URLS")
    parser.add_argument('--all-processes', action='store_true', help='also those that were traced only by the way')
    parser.add_argument('--require-complete', action='store_true', help='exit 1 if the result has gaps')
    options = parser.parse_intermixed_args(arguments)
    if options.jobs is not None and options.jobs < 1:
        parser.error('--jobs needs a number from 1 up')
    return options


def require_dask() -> None:
    if importlib.util.find_spec('distributed'):
        return
    # Only a build folder has this link. The first python3 on PATH need not be the one that it was built for.
    built_for = Path(__file__).parents[1] / 'interpreter'
    if built_for.exists() and not built_for.samefile(sys.executable):
        say(f'cstrace: {sys.executable} has no Dask, so {built_for.readlink()} takes over')
        os.execv(built_for, [os.readlink(built_for), '-m', 'cstrace.cluster', *sys.argv[1:]])
    raise cstrace.Error(f"{sys.executable} has no Dask; install `distributed`, or Debian's python3-distributed")


def check_output(output: str, inputs: Sequence[str]) -> None:
    """Before the work, so that a mistake does not waste it."""
    if os.path.isdir(output) or not os.path.isdir(os.path.dirname(output) or '.'):
        raise cstrace.Error(f'cannot write {output}: it is a folder, or lies in one that is not there')
    if os.path.isfile(output) and any(os.path.exists(path) and os.path.samefile(path, output) for path in inputs):
        raise cstrace.Error(f'{output} is an input; choose another output')


@contextlib.contextmanager
def connect(scheduler: str | None, workers: int) -> Iterator[Any]:
    from distributed import Client

    from ._local_cluster import local_cluster
    with contextlib.ExitStack() as stack:
        cluster = scheduler or stack.enter_context(local_cluster(workers))
        try:
            client = stack.enter_context(Client(cluster))
        except (OSError, ValueError) as error:
            raise cstrace.Error(f'cannot reach the scheduler {scheduler}: {error}') from error
        if not client.nthreads():
            say('cstrace: the scheduler has no workers; waiting for one')
        yield client


def show_progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        bar = f'[{"#" * (30 * done // total):<30}] {done:,} of {total:,} inputs' if done < total else ''
        print(f'\r{bar}\x1b[K', end='', file=sys.stderr, flush=True)


def report_gaps(gaps: Sequence[cstrace.Gap], level: str) -> None:
    """Every bad input is named, but only the most frequent gaps of other causes."""
    say(f'cstrace: {level}: this result is not complete')
    by_cause = defaultdict(list)
    for gap in sorted(gaps, key=lambda gap: -gap.times):
        by_cause[gap.cause].append(gap)
    for cause, alike in by_cause.items():
        shown = alike if cause == 'unreadable-input' else alike[:5]
        for gap in shown:
            heading = f'  {cause}, {gap.times:,} gap{"s" * (gap.times != 1)}'
            say(': '.join(filter(None, (heading, gap.detail, gap.explanation))))
        if len(shown) < len(alike):
            say(f'  ... and {len(alike) - len(shown):,} more')
        say(f'  -> {alike[0].remedy}')


def run(options: argparse.Namespace) -> int:
    require_dask()
    from . import _tree

    def place(path: str) -> str:
        """Workers elsewhere have another current directory."""
        return os.path.abspath(path) if options.scheduler else path

    paths = [place(path) for path in cstrace.open(options.traces).paths]
    check_output(options.output, paths)
    reading = {'symfs': [place(folder) for folder in options.symfs], 'debuginfod': options.debuginfod,
               'vmlinux': options.vmlinux and place(options.vmlinux), 'all_processes': options.all_processes}
    with connect(options.scheduler, min(options.jobs or len(os.sched_getaffinity(0)), len(paths))) as client:
        total = _tree.add_up(client, paths, reading, lambda done: show_progress(done, len(paths)))

    for note in sorted(total.notes):
        say(f'cstrace: {note}')
    if total.read == 0:
        raise cstrace.Error(total.profile.gaps[0].explanation)
    total.profile.save(options.output)
    if total.profile.complete:
        return 0
    report_gaps(total.profile.gaps, 'error' if options.require_complete else 'warning')
    return 1 if options.require_complete else 0


def main() -> int:
    try:
        return run(parse(sys.argv[1:]))
    except cstrace.Error as error:
        say(f'cstrace: error: {error}')
        return 2
    except KeyboardInterrupt:
        show_progress(1, 1)
        return 130


if __name__ == '__main__':
    sys.exit(main())
