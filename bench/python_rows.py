"""The rows for the Python module and the Dask cluster."""
import contextlib
import json
import math
import shutil
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import psutil

from measure import Command, Cost, Failure, cost_of, run_once
from results import Result, expect, faster, slower
from workloads import ROOT, Trace, Workloads

FLEET_SIZE = 1000
RECORDINGS = 10  # the fleet's inputs are links to these

# The command, which then prints the CPU time of the process that holds the client and the scheduler.
CLUSTER = '''
import sys, time, cstrace.cluster
status = cstrace.cluster.main()
print(time.process_time())
sys.exit(status)'''


def python(workloads: Workloads, script: str, *arguments: str | Path) -> Command:
    return ('env', f'PYTHONPATH={workloads.cstrace.parent}/python', 'OPENBLAS_NUM_THREADS=1', sys.executable, '-c',
            script, *arguments)


def script_cost(workloads: Workloads, script: str, trace: Trace) -> Cost:
    opening = 'import sys, cstrace; trace = cstrace.open(sys.argv[1], jobs=1)\n'
    return cost_of(*python(workloads, opening + script, trace.path), keep_output=True, seconds=5)


def profile(workloads: Workloads, trace: Trace, command: Cost) -> Iterator[Result]:
    ours = script_cost(workloads, 'print(trace.profile().instructions)', trace)
    expect(f"Python's instructions in {trace.path}", int(ours.output), trace.instructions)
    yield slower('Python profile / profile', trace, ours, command, 1.1)
    start = cost_of(*python(workloads, 'pass'))
    yield slower("the same, less Python's start", trace, replace(ours, cpu=ours.cpu - start.cpu), command, 1.1)


def runs(workloads: Workloads, trace: Trace) -> Result:
    script = ('sums = [(runs["instructions"].sum(), runs["taken"].sum()) for runs in trace.runs()]\n'
              'print(*(sum(map(int, column)) for column in zip(*sums)))')
    ours = script_cost(workloads, script, trace)
    instructions, taken = map(int, ours.output.split())
    expect(f'instructions in the runs of {trace.path}', instructions, trace.instructions)
    theirs = cost_of('perf', 'script', '--itrace=b', '-s', ROOT / 'bench/perf_script.py', '-i', trace.path,
                     keep_output=True)
    if not math.isclose(int(theirs.output), taken, rel_tol=0.002):
        raise Failure(f'perf script counts {theirs.output.strip()} branches in {trace.path}, and we {taken}')
    return faster('Python runs / perf script', trace, ours, theirs, 50)


def fleet_inputs(workloads: Workloads, name: str, folder: Path) -> Trace:
    folder.mkdir()
    paths = [folder / f'{number}.data' for number in range(FLEET_SIZE)]
    counts = [workloads.record(workloads.program(name, (1 + number % 3) / 48), paths[number])
              for number in range(RECORDINGS)]
    for number in range(RECORDINGS, FLEET_SIZE):
        paths[number].hardlink_to(paths[number % RECORDINGS])
    return Trace(folder, sum(counts) * FLEET_SIZE // RECORDINGS)


def kill_a_worker(after: float, ended: threading.Event) -> bool:
    """Kills the first worker to have used that much CPU time. Returns whether one did."""
    while not ended.wait(0.2):
        with contextlib.suppress(psutil.Error):
            for worker in (worker for driver in psutil.Process().children() for worker in driver.children()):
                if sum(worker.cpu_times()[:2]) > after:
                    worker.kill()
                    return True
    return False


def fleet(workloads: Workloads, name: str, scratch: Path) -> Iterator[Result]:
    inputs, output = fleet_inputs(workloads, name, scratch / 'fleet'), scratch / 'fleet.json'
    alone = cost_of(workloads.cstrace, 'profile', inputs.path, '--jobs', '1', '--format', 'json', keep_output=True)
    expect(f'instructions in {inputs.path}', json.loads(alone.output)['instructions'], inputs.instructions)

    def cluster(workers: int) -> Cost:
        cost = run_once(python(workloads, CLUSTER, inputs.path, '-o', output, '--jobs', str(workers)), keep_output=True)
        expect(f'whether {workers} workers agree with the command', output.read_text() == alone.output, True)
        output.unlink()
        return cost

    def result(what: str, ours: float, theirs: float, cost: Cost) -> Result:
        return Result(what, inputs, ours, theirs, cost.peak_mib, ours / theirs, None)

    one, two = cluster(1), cluster(2)
    driver = float(two.output)
    yield result('1 worker / profile', one.cpu, alone.cpu, one)
    yield result('2 workers / profile', two.cpu, alone.cpu, two)
    yield result('2 workers / 1, wall time', two.wall, one.wall, two)
    yield result('the workers / their driver', two.cpu - driver, driver, two)

    ended = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        killed = pool.submit(kill_a_worker, (two.cpu - driver) / 4, ended)  # halfway through its share
        try:
            disturbed = cluster(2)
        finally:
            ended.set()
    expect('whether a worker was killed', killed.result(), True)
    yield result('a worker killed / none', disturbed.cpu, two.cpu, disturbed)
    shutil.rmtree(inputs.path)
