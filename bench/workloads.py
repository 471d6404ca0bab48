"""Makes the traces that the benchmark reads, each with QEMU's own count of its instructions."""
import csv
import functools
import hashlib
import os
import struct
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from measure import Command, output_of

ROOT = Path(__file__).resolve().parents[1]
CORPUS = Path(os.environ.get('CSTRACE_CORPUS', ROOT / '../shared/corpus')).resolve()
CROSS_SYSROOT = Path('/usr/aarch64-linux-gnu')
SYSROOT = CROSS_SYSROOT if (CROSS_SYSROOT / 'lib/libc.so.6').exists() else Path('/')

SAMPLES = ('mix', 'interp', 'bigcxx')
LARGE = ('cc1', 'python3')
RECORDED = (*SAMPLES, *LARGE, 'threads')
ALL = (*RECORDED, 'silicon')
NAMES = (*ALL, 'spec', 'gtest', 'dlopen')

# Source, and the argument that gives about 30 MB of trace.
PROGRAMS = {
    'mix': ('samples/mix.c', 48),
    'interp': ('samples/interp.c', 7000),
    'bigcxx': ('samples/bigcxx.cpp', 26),
    'threads': ('bench/threads.c', 16),
}
# A change to any of these makes the cached traces stale.
INPUTS = ('etm/*.h', 'capture/emulator/**/*.cpp', 'capture/emulator/**/*.h', 'bench/*.c', 'bench/*.cpp',
          'bench/workloads.py', 'bench/interpreter_input.py', *(source for source, _ in PROGRAMS.values()))


@dataclass(frozen=True)
class Trace:
    path: Path
    instructions: int

    @property
    def megabytes(self) -> float:
        files = [*self.path.glob('cstrace.bin'), *self.path.glob('*.data')] if self.path.is_dir() else [self.path]
        return sum(file.stat().st_size for file in files) / 1e6


@dataclass(frozen=True)
class Program:
    sysroot: Path
    command: Command


def unpacked(*arguments: str) -> Path:
    return Path(output_of(sys.executable, ROOT / 'tools/arm64.py', *arguments, **os.environ).strip())


class Workloads:
    def __init__(self, build: Path, cache: Path, scale: float, reuse: bool = False) -> None:
        self.cstrace = build / 'cstrace'
        self.rewrite = build / 'bench_rewrite'
        self.cache = cache
        self.scale = scale
        self.reuse = reuse
        cache.mkdir(parents=True, exist_ok=True)
        sources = sorted(path for pattern in INPUTS for path in ROOT.glob(pattern))
        self.version = hashlib.sha256(b''.join(path.read_bytes() for path in sources)).hexdigest()

    def program(self, name: str, fraction: float = 1) -> Program:
        if name == 'cc1':
            tree = unpacked('cpp-12', '--dependencies')
            return Program(tree, (tree / 'usr/lib/gcc/aarch64-linux-gnu/12/cc1', '-quiet', '-nostdinc', '-O1',
                                  '-frandom-seed=1', ROOT / 'bench/compiler_input.c', '-o', os.devnull))
        if name == 'python3':
            tree = unpacked('python3.11-minimal', 'libpython3.11-stdlib', '--dependencies')
            return Program(tree, (tree / 'usr/bin/python3.11', '-ISB', ROOT / 'bench/interpreter_input.py'))
        if name == 'gtest':
            return Program(SYSROOT, (self.google_tests(),))
        argument = max(1, round(PROGRAMS[name][1] * self.scale * fraction))
        return Program(SYSROOT, (self.compiled(name), str(argument)))

    def loader_of_libraries(self, count: int, folder: Path) -> Program:
        """Each library is another copy of one file."""
        loader, library = folder / 'loader', folder / 'library.so'
        output_of('aarch64-linux-gnu-gcc', '-O2', '-o', loader, ROOT / 'bench/libraries.c')
        output_of('aarch64-linux-gnu-gcc', '-O2', '-shared', '-fPIC', '-o', library, ROOT / 'bench/libraries.c')
        copies = [folder / f'library{number}.so' for number in range(count)]
        for copy in copies:
            copy.write_bytes(library.read_bytes())
        return Program(SYSROOT, (loader, *copies))

    def compiled(self, name: str) -> Path:
        source, binary = ROOT / PROGRAMS[name][0], self.cache / name
        if self.cached(binary) is None:
            compiler = 'aarch64-linux-gnu-g++' if source.suffix == '.cpp' else 'aarch64-linux-gnu-gcc'
            output_of(compiler, '-O2', '-g', '-o', binary, source)
            self.remember(binary, 0)
        return binary

    def google_tests(self) -> Path:
        """The framework is as a distribution ships it: optimised, with no debug information."""
        binary, library = self.cache / 'gtest', self.cache / 'duration.o'
        if self.cached(binary) is None:
            usr = unpacked('libgtest-dev') / 'usr'
            output_of('aarch64-linux-gnu-gcc', '-O2', '-g', '-c', '-o', library, ROOT / 'samples/coverage/duration.c')
            output_of('aarch64-linux-gnu-g++', '-g', '-o', binary, f'-I{usr}/include', ROOT / 'bench/google_tests.cpp',
                      library, f'-L{usr}/lib/aarch64-linux-gnu', '-lgtest_main', '-lgtest')
            self.remember(binary, 0)
        return binary

    def record_command(self, program: Program, output: Path) -> Command:
        return (self.cstrace, 'record', '--emulate', '--sysroot', program.sysroot, '-o', output, '--', *program.command)

    def trace(self, name: str, short: bool = False) -> Trace:
        """A short trace is an eighth as long, for peers that are too slow for the whole."""
        if name == 'silicon':
            return silicon_trace()
        path = self.cache / f'{name}{"-short" if short else ""}.data'
        instructions = self.cached(path)
        if instructions is None:
            print(f'Recording {path.name}', file=sys.stderr)
            if name == 'spec':
                plain = self.trace('mix', short)
                output_of(self.rewrite, 'speculate', '32', plain.path, path)
                instructions = plain.instructions
            else:
                instructions = self.record(self.program(name, 1 / 8 if short else 1), path)
            if name == 'threads':
                output_of(self.rewrite, 'spread', '4', path, path)
            Path(f'{path}.old').unlink(missing_ok=True)
            self.remember(path, instructions)
        return Trace(path, instructions)

    def repeated(self, name: str, times: int, folder: Path) -> Trace:
        once, path = self.trace(name), folder / f'{name}-x{times}.data'
        output_of(self.rewrite, 'repeat', str(times), once.path, path)
        return Trace(path, once.instructions * times)

    def record(self, program: Program, output: Path) -> int:
        """Returns how many instructions a second plugin counted in the same run."""
        with tempfile.NamedTemporaryFile() as counts:
            counts.truncate(1 << 30)
            output_of(*self.record_command(program, output), QEMU_PLUGIN=f'{self.counting_plugin},out={counts.name}')
            entries, = struct.unpack('Q', counts.read(8))
            return sum(count for _, _, count in struct.iter_unpack('3Q', counts.read(24 * entries)))

    @functools.cached_property
    def counting_plugin(self) -> Path:
        plugin = self.cache / 'count_plugin.so'
        output_of('cc', '-O2', '-shared', '-fPIC', '-o', plugin, ROOT / 'tests/e2e/programs/count_plugin.c')
        return plugin

    def cached(self, path: Path) -> int | None:
        """The number that was remembered with `path`, if the file is up to date."""
        stamp = Path(f'{path}.stamp')
        key, _, number = stamp.read_text().rpartition(' ') if stamp.exists() and path.exists() else ('', '', '')
        version, _, scale = key.partition(' ')
        return int(number) if scale == str(self.scale) and (self.reuse or version == self.version) else None

    def remember(self, path: Path, number: int) -> None:
        Path(f'{path}.stamp').write_text(f'{self.version} {self.scale} {number}')


def silicon_trace() -> Trace:
    name = 'bugfix-exact-match'
    with open(CORPUS / 'snapshots/expected.tsv') as table:
        rows = [row for row in csv.DictReader(table, delimiter='\t') if row['snapshot'] == name]
    return Trace(CORPUS / 'snapshots' / name, sum(int(row['instructions']) for row in rows))
