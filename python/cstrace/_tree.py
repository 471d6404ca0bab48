"""Adds up inputs on a Dask cluster: tasks that each read a few inputs, and a tree of merges above those.

Tasks only return values, and each value goes into exactly one merge. So however often Dask runs a task again, its
inputs are counted once.
"""
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from distributed import Client, KilledWorker, as_completed

import cstrace

FAN_IN = 16
TASKS_PER_THREAD = 8  # enough to even out inputs of different sizes


class Sum(NamedTuple):
    profile: cstrace.Profile
    read: int  # how many of its inputs could be read
    notes: frozenset[str]


def unreadable(path: str, why: str) -> Sum:
    """The same gap as `cstrace profile` gives such an input."""
    detail, explanation = (text.encode(errors='surrogateescape').decode(errors='replace') for text in (path, why))
    gap = {'cause': 'unreadable-input', 'count': 1, 'detail': detail, 'explanation': explanation.partition('\n')[0]}
    stored = {'format': 'cstrace-profile', 'version': 1, 'instructions': 0, 'complete': False, 'gaps': [gap],
              'sources': [], 'threads': [], 'binaries': []}
    return Sum(cstrace.Profile.from_json(json.dumps(stored)), 0, frozenset())


def reduce_input(path: str, options: dict[str, Any]) -> Sum:
    try:
        with cstrace.open(path, jobs=1, **options) as trace:
            return Sum(trace.profile(), 1, frozenset(trace.notes))
    except cstrace.Error as error:
        return unreadable(path, str(error))


def merge(*parts: Sum) -> Sum:
    return Sum(cstrace.Profile.merge(part.profile for part in parts), sum(part.read for part in parts),
               frozenset[str]().union(*(part.notes for part in parts)))


def reduce_inputs(paths: Sequence[str], options: dict[str, Any]) -> Sum:
    return merge(*(reduce_input(path, options) for path in paths))


def divide(paths: Sequence[str], threads: int) -> list[Sequence[str]]:
    """Scheduling a task and moving its result cost more than reading a small trace, so inputs share tasks."""
    size = min(FAN_IN, max(1, len(paths) // (TASKS_PER_THREAD * threads))) if threads else 1
    return [paths[start:start + size] for start in range(0, len(paths), size)]


def killed_workers(future: Any) -> bool:
    """Waits for the task. Any other failure is no input's fault, and is raised."""
    error = future.exception()
    if error and not isinstance(error, KilledWorker):
        raise cstrace.Error(f'a task failed with {error!r}; each worker needs this version of cstrace')
    return error is not None


def add_up(client: Client, paths: Sequence[str], options: dict[str, Any], on_progress: Callable[[int], None]) -> Sum:
    """Merges as results arrive, since their order does not matter, so that few wait in the workers' memory."""
    levels: defaultdict[int, list[Any]] = defaultdict(list)

    def add(future: Any, level: int = 0) -> None:
        levels[level].append(future)
        if len(levels[level]) == FAN_IN:
            add(client.submit(merge, *levels.pop(level), pure=False, priority=1), level + 1)

    shares = divide(paths, sum(client.nthreads().values()))
    # Not pure, because a path that is given twice counts twice.
    share_of = dict(zip(client.map(reduce_inputs, shares, options=options, pure=False), shares))
    suspects: list[str] = []
    done = 0
    for future in as_completed(list(share_of)):
        share = share_of.pop(future)
        if future.status == 'error' and killed_workers(future):
            suspects += share
        else:
            add(future)
        done += len(share)
        on_progress(done)

    # Dask blames every task that a dying worker held, so each of their inputs is tried again alone.
    for path in suspects:
        future = client.submit(reduce_input, path, options, pure=False)
        if killed_workers(future):
            future = client.submit(unreadable, path, 'every worker that read it died', pure=False)
        add(future)

    root = client.submit(merge, *(future for level in levels.values() for future in level), pure=False)
    if killed_workers(root):  # a result that was lost and made again can be blamed too
        root.retry()
        if killed_workers(root):
            raise cstrace.Error('workers keep dying while they merge; give them more memory')
    total: Sum = root.result()
    return total
