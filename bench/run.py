#!/usr/bin/python3
"""Measures cstrace beside perf, its own OpenCSD engine and plain QEMU, having checked that their answers agree.

The exit status is 1 if a command fails or two answers differ. A missed target is shown, and is no failure.
"""
import argparse
import json
import math
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import gdb_rows
import python_rows
from measure import Command, Cost, Failure, cost_of, output_of
from results import Result, Target, expect, faster, slower
from workloads import ALL, CORPUS, LARGE, NAMES, RECORDED, ROOT, SAMPLES, Trace, Workloads


class Benchmark:
    """Each row is a method that takes a workload's name."""

    def __init__(self, workloads: Workloads, scratch: Path) -> None:
        self.workloads = workloads
        self.scratch = scratch

    def cstrace(self, command: str, trace: Trace, *options: str, jobs: int = 1) -> Command:
        return (self.workloads.cstrace, command, trace.path, '--jobs', str(jobs), *options)

    def checked_counts(self, trace: Trace, *options: str, jobs: int = 1) -> str:
        text = output_of(*self.cstrace('profile', trace, '--format', 'json', *options, jobs=jobs))
        expect(f'instructions in {trace.path}', json.loads(text)['instructions'], trace.instructions)
        return text

    def profile_cost(self, trace: Trace) -> Cost:
        self.checked_counts(trace)
        return cost_of(*self.cstrace('profile', trace))

    def perf_report_cost(self, trace: Trace) -> Cost:
        cost = cost_of('perf', 'report', '--stdio', '-i', trace.path, keep_output=True)
        # perf adds a branch on each side of an exception, and drops one just before an interrupt.
        counted = re.search(r"event 'branches[^\n]*\n# Event count \(approx.\): (\d+)", cost.output)
        binaries = json.loads(self.checked_counts(trace))['binaries']
        taken = sum(edge['count'] for binary in binaries for edge in binary['edges'])
        if not counted or not math.isclose(int(counted[1]), taken, rel_tol=0.002):
            raise Failure(f'perf report counts {counted and counted[1]} branches in {trace.path}, and we {taken}')
        return cost

    def profile(self, name: str) -> Iterator[Result]:
        trace = self.workloads.trace(name)
        ours, theirs = self.profile_cost(trace), self.perf_report_cost(trace)
        times = 200 if name in LARGE else 250 if name == 'interp' else 400
        yield faster('profile / perf report', trace, ours, theirs, times)

    def engines(self, name: str) -> Iterator[Result]:
        trace = self.workloads.trace(name)
        theirs = cost_of(*self.cstrace('profile', trace, '--engine', 'opencsd', '--format', 'json'), keep_output=True)
        expect(f'whether the engines agree on {trace.path}', theirs.output == self.checked_counts(trace), True)
        yield faster('profile / OpenCSD engine', trace, self.profile_cost(trace), theirs,
                     50 if name in SAMPLES else None)

    def speculation(self, name: str) -> Iterator[Result]:
        trace = self.workloads.trace(name)
        theirs = cost_of(*self.cstrace('profile', trace, '--engine', 'opencsd', '--format', 'json'), keep_output=True)
        # OpenCSD before 1.6.1 can misread speculation, but its time means something only if it did the work.
        counted = json.loads(theirs.output)['instructions']
        if not math.isclose(counted, trace.instructions, rel_tol=0.05):
            raise Failure(f'OpenCSD counts {counted} instructions in {trace.path}, and QEMU {trace.instructions}')
        yield faster('profile / OpenCSD engine', trace, self.profile_cost(trace), theirs, 20)

    def coverage(self, name: str) -> Iterator[Result]:
        trace = self.workloads.trace(name)
        ours = cost_of(*self.cstrace('coverage', trace, '--format', 'lcov'), keep_output=True)
        expect(f'whether main ran once in {trace.path}', 'FNDA:1,main\n' in ours.output, True)
        yield slower('coverage lcov / profile', trace, ours, self.profile_cost(trace), 1.5)

    def per_test(self, name: str) -> Iterator[Result]:
        trace = self.workloads.trace(name)
        plain = self.cstrace('coverage', trace, '--format', 'json')
        ours = cost_of(*plain, '--per-test', keep_output=True)
        expect(f'tests in {trace.path}', len(json.loads(ours.output)['tests']), 1000)
        yield slower('coverage --per-test / plain', trace, ours, cost_of(*plain), 2)

    def folded(self, name: str) -> Iterator[Result]:
        trace = self.workloads.trace(name)
        ours = cost_of(*self.cstrace('profile', trace, '--format', 'folded'), keep_output=True)
        total = sum(int(line.rpartition(' ')[2]) for line in ours.output.splitlines())
        expect(f'instructions in the stacks of {trace.path}', total, trace.instructions)
        yield faster('folded / perf report', trace, ours, self.perf_report_cost(trace), 60 if name in LARGE else 120)

    def listing(self, name: str) -> Iterator[Result]:
        trace = self.workloads.trace(name, short=True)
        perf: Command = ('perf', 'script', '--itrace=i1i', '-F', 'ip', '-i', trace.path)
        expect(f"perf's instructions in {trace.path}", int(piped(perf, 'wc -l')), trace.instructions)
        commands = {engine: self.cstrace('decode', trace, '--disasm', '--engine', engine)
                    for engine in ('opencsd', 'block')}
        expect(f"the block engine's listing of {trace.path}", piped(commands['block'], 'cksum'),
               piped(commands['opencsd'], 'cksum'))
        for engine, times in (('opencsd', 7), ('block', 50)):
            yield faster(f'decode {engine} / perf script', trace, cost_of(*commands[engine]), cost_of(*perf), times)

    def python_profile(self, name: str) -> Iterator[Result]:
        trace = self.workloads.trace(name)
        yield from python_rows.profile(self.workloads, trace, self.profile_cost(trace))

    def python_runs(self, name: str) -> Iterator[Result]:
        yield python_rows.runs(self.workloads, self.workloads.trace(name))

    def fleet(self, name: str) -> Iterator[Result]:
        return python_rows.fleet(self.workloads, name, self.scratch)

    def jobs(self, name: str) -> Iterator[Result]:
        trace = self.workloads.repeated(name, 10, self.scratch)
        expect(f'whether two jobs agree with one on {trace.path}',
               self.checked_counts(trace, jobs=2) == self.checked_counts(trace), True)
        one, two = (cost_of(*self.cstrace('profile', trace, jobs=jobs)) for jobs in (1, 2))
        yield Result('2 jobs / 1 job, wall time', trace, two.wall, one.wall, two.peak_mib, one.wall / two.wall,
                     Target(1.7))
        trace.path.unlink()

    def ordered_jobs(self, name: str) -> Iterator[Result]:
        whole, short = self.workloads.trace(name), self.workloads.trace(name, short=True)
        for what, trace, (command, *options) in (
                ('folded', whole, ('profile', '--format', 'folded')),
                ('call tree', whole, ('decode', '--calls')),
                ('timeline', short, ('decode', '--format', 'perfetto')),
                ('listing', short, ('decode', '--disasm')),
                ('block listing', short, ('decode', '--disasm', '--engine', 'block'))):
            commands = [self.cstrace(command, trace, *options, jobs=jobs) for jobs in (1, 2)]
            expect(f'the {what} of {trace.path} with two jobs', *(piped(each, 'cksum') for each in commands[::-1]))
            one, two = (cost_of(*each) for each in commands)
            yield Result(f'{what}, 2 jobs / 1, wall', trace, two.wall, one.wall, two.peak_mib, one.wall / two.wall,
                         Target(1.6))

    def scaling(self, name: str) -> Iterator[Result]:
        once, trace = self.workloads.trace(name), self.workloads.repeated(name, 10, self.scratch)
        self.checked_counts(trace)
        for what, (command, *options) in (
                ('profile', ('profile',)),
                ('--calls', ('profile', '--calls')),
                ('folded', ('profile', '--format', 'folded')),
                ('--depth', ('decode', '--calls', '--depth', '3')),
                ('--last', ('decode', '--last', '1000', '--engine', 'block'))):
            long, short = (cost_of(*self.cstrace(command, each, *options)) for each in (trace, once))
            yield slower(f'10x trace, {what}, time', trace, long, short, 11)
            yield Result(f'10x trace, {what}, memory', trace, long.cpu, short.cpu, long.peak_mib,
                         long.peak_mib - short.peak_mib, Target(32, at_most=True, unit=' MiB'))
        trace.path.unlink()

    def huge(self, name: str) -> Iterator[Result]:
        megabytes = 5000 * self.workloads.scale
        if shutil.disk_usage(self.scratch).free < megabytes * 1.1e6:
            raise Failure(f'this row needs {megabytes:,.0f} MB free in {self.scratch.parent}')
        trace = self.workloads.repeated(name, math.ceil(megabytes / self.workloads.trace(name).megabytes), self.scratch)
        ours = cost_of(*self.cstrace('profile', trace, '--format', 'json'), keep_output=True)
        expect(f'instructions in {trace.path}', json.loads(ours.output)['instructions'], trace.instructions)
        yield Result('exact count, memory', trace, ours.cpu, None, ours.peak_mib, ours.peak_mib,
                     Target(256, at_most=True, unit=' MiB'))
        trace.path.unlink()

    def gdb(self, name: str) -> Iterator[Result]:
        times = math.ceil(1000 * self.workloads.scale / self.workloads.trace(name).megabytes)
        trace = self.workloads.repeated(name, times, self.scratch)
        yield from gdb_rows.debugging(self.workloads.cstrace, trace, cost_of(*self.cstrace('profile', trace)))
        trace.path.unlink()

    def record(self, name: str) -> Iterator[Result]:
        program = self.workloads.program(name)
        plain = cost_of('qemu-aarch64', '-L', program.sysroot, *program.command, keep_output=True)
        ours = cost_of(*self.workloads.record_command(program, self.scratch / 'perf.data'), keep_output=True, seconds=5)
        expect(f'the output of {name} while it is recorded', ours.output, plain.output)
        yield slower('record / qemu-aarch64', self.workloads.trace(name), ours, plain, 2.5)

    def conditions(self, name: str) -> Iterator[Result]:
        path = self.scratch / f'{name}-conditions.data'
        record = self.workloads.record_command(self.workloads.program(name), path)
        costs = []
        for setting in (1, 0):
            costs.append(cost_of('env', f'CSTRACE_CONDITIONS={setting}', *record, seconds=5))
            report = json.loads(output_of(self.workloads.cstrace, 'profile', path, '--format', 'json'))
            expect(f'whether conditions were measured in {path}', report['conditions_measured'], bool(setting))
        yield slower('record / without conditions', Trace(path, report['instructions']), costs[0], costs[1], 1.2)

    def libraries(self, _name: str) -> Iterator[Result]:
        path, costs = self.scratch / 'libraries.data', []
        for count in (100, 1000):
            program = self.workloads.loader_of_libraries(count, self.scratch)
            costs.append(cost_of(*self.workloads.record_command(program, path)))
        report = json.loads(output_of(self.workloads.cstrace, 'profile', path, '--format', 'json'))
        functions = (function for binary in report['binaries'] for function in binary['functions'])
        expect(f'calls into libraries in {path}',
               sum(function['calls'] for function in functions if function['name'] == 'next_number'), 1000)
        yield slower('10x the libraries, record', Trace(path, report['instructions']), costs[1], costs[0], 11)


def piped(command: Command, consumer: str) -> str:
    return output_of('bash', '-c', f'set -o pipefail; "$@" | {consumer}', 'bash', *command)


ROWS: dict[str, tuple[Callable[[Benchmark, str], Iterator[Result]], Sequence[str]]] = {
    'profile': (Benchmark.profile, RECORDED),
    'engines': (Benchmark.engines, ALL),
    'speculation': (Benchmark.speculation, ['spec']),
    'coverage': (Benchmark.coverage, SAMPLES),
    'per-test': (Benchmark.per_test, ['gtest']),
    'folded': (Benchmark.folded, RECORDED),
    'listing': (Benchmark.listing, SAMPLES),
    'python-profile': (Benchmark.python_profile, RECORDED),
    'python-runs': (Benchmark.python_runs, ['mix']),
    'fleet': (Benchmark.fleet, ['mix']),
    'jobs': (Benchmark.jobs, ['mix']),
    'ordered-jobs': (Benchmark.ordered_jobs, ['mix']),
    'scaling': (Benchmark.scaling, ['mix']),
    'huge': (Benchmark.huge, ['mix']),
    'gdb': (Benchmark.gdb, ['mix']),
    'record': (Benchmark.record, RECORDED),
    'conditions': (Benchmark.conditions, RECORDED),
    'libraries': (Benchmark.libraries, ['dlopen']),
}
LINE = '{:<31} {:<8} {:>6} {:>8} {:>8} {:>6} {:>8} {:>10} {:>11}  {}'


def show(name: str, result: Result) -> None:
    target, megabytes = result.target, result.trace.megabytes
    print(LINE.format(
        result.what, name, f'{megabytes:.1f}', f'{result.ours:.3f}', f'{result.theirs:.3f}' if result.theirs else '',
        f'{megabytes / result.ours:.0f}', f'{result.peak_mib:.0f}',
        f'{result.value:.{2 if result.value < 10 else 0}f}{target.unit if target else "x"}',
        f'{"<=" if target.at_most else ">="} {target.limit:g}{target.unit}' if target else '',
        ('met' if target.is_met_by(result.value) else 'MISSED') if target else '').rstrip(), flush=True)


def run_rows(benchmark: Benchmark, rows: Sequence[str], names: Sequence[str]) -> bool:
    """Returns whether every command ran and every answer agreed."""
    print(LINE.format('ours / peer', 'workload', 'MB', 'ours, s', 'peer, s', 'MB/s', 'peak MiB', 'result', 'target',
                      '').rstrip())
    verdicts, failures = [], 0
    for row in rows:
        measure, workloads = ROWS[row]
        for name in (name for name in workloads if name in names):
            try:
                for result in measure(benchmark, name):
                    show(name, result)
                    verdicts += [result.target.is_met_by(result.value)] if result.target else []
            except Failure as failure:
                print(f'{row}, {name}: FAILED: {failure}', flush=True)
                failures += 1
    agreement = f'{failures} failed' if failures else 'all answers agree'
    print(f'{sum(verdicts)} of {len(verdicts)} targets met; {agreement}')
    return not failures


def main() -> None:
    parser = argparse.ArgumentParser(prog='./dev bench', description=__doc__)
    parser.add_argument('--rows', nargs='+', choices=ROWS, default=list(ROWS), metavar='ROW', help=', '.join(ROWS))
    parser.add_argument('--workloads', nargs='+', choices=NAMES, default=list(NAMES), metavar='NAME',
                        help=', '.join(NAMES))
    parser.add_argument('--scale', type=float, default=1, help='shrinks or grows the traces of small programs')
    parser.add_argument('--build', type=Path, default=ROOT / 'build', help='holds cstrace and bench_rewrite')
    parser.add_argument('--cache', type=Path, help='where traces are kept; by default BUILD/bench-cache')
    parser.add_argument('--reuse', action='store_true', help='keep traces even if the recorder has changed since')
    parser.add_argument('--prepare', action='store_true', help='only make the traces, and print their paths')
    options = parser.parse_args()
    if 'silicon' in options.workloads and not CORPUS.is_dir():
        print(f'Leaving out silicon: no corpus in {CORPUS}; set CSTRACE_CORPUS', file=sys.stderr)
        options.workloads.remove('silicon')

    build = options.build.resolve()
    workloads = Workloads(build, (options.cache or build / 'bench-cache').resolve(), options.scale, options.reuse)
    if options.prepare:
        for name in (name for name in options.workloads if name != 'dlopen'):  # its row records it afresh
            trace = workloads.trace(name)
            print(f'{trace.path}: {trace.megabytes:.1f} MB, {trace.instructions} instructions')
        return
    with tempfile.TemporaryDirectory(dir=workloads.cache) as scratch:
        sys.exit(0 if run_rows(Benchmark(workloads, Path(scratch)), options.rows, options.workloads) else 1)


if __name__ == '__main__':
    try:
        main()
    except (Failure, OSError) as problem:
        sys.exit(f'bench: {problem}')
