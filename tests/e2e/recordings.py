"""Builds and records the programs in programs/, each once for all the tests that read it."""
import functools
import os
import tempfile
from pathlib import Path

from support import corpus, cross_compile, cstrace

PROGRAMS = Path(__file__).parent / 'programs'
# The path through the C library depends on the environment, and pytest changes its own for each test.
ENVIRONMENT = {'PATH': os.environ['PATH']}
TAKEN, TRACE_ON = b'\xf7', b'\x04'
_scratch = tempfile.TemporaryDirectory(prefix='cstrace-tests-')


@functools.cache
def program(source, *flags):
    compiler = 'aarch64-linux-gnu-g++' if source.endswith('.cpp') else 'aarch64-linux-gnu-gcc'
    output = Path(tempfile.mkdtemp(dir=_scratch.name)) / Path(source).stem
    return cross_compile(output, PROGRAMS / source, *flags, compiler=compiler)


@functools.cache
def recording(binary, *arguments, options=()):
    trace = Path(tempfile.mkdtemp(dir=_scratch.name)) / 'perf.data'
    cstrace('record', '--emulate', '-o', trace, *options, '--', binary, *arguments, env=ENVIRONMENT)
    return trace


def library(path, instructions, *flags):
    """Its f() runs that many instructions."""
    source = f'.global f\n.type f, %function\nf:\n.rept {instructions - 1}\nnop\n.endr\nret\n.size f, . - f\n'
    return cross_compile(path, '-shared', '-nostdlib', *flags, '-xassembler', '-', input=source)


def from_board(name):
    """The arguments that read one of perf's recordings in the corpus."""
    return corpus(f'perf/{name}.data'), '--symfs', corpus('perf/symfs')


def line_of(source, text):
    """The number of the only line of a program that holds `text`."""
    [number] = [i for i, line in enumerate((PROGRAMS / source).read_text().splitlines(), 1) if text in line]
    return number


def address(value, header=b'\x9d'):
    return header + bytes([value >> 2 & 0x7f, value >> 9 & 0x7f]) + (value >> 16).to_bytes(6, 'little')


def raw_trace(path, source, packets):
    """Writes ETMv4 that starts at EL1 in the `main` of `source`, at 0x1000. Returns the arguments that read it."""
    path.write_bytes(bytes(11) + b'\x80\x01\x01\x00\x04' + address(0x1000, b'\x85') + b'\x31' + packets)
    image = program(source, '-nostdlib', '-static', '-Wl,-Ttext=0x1000,-e,main,--build-id=none')
    return path, '--raw', '--unframed', '--image', f'{image}@0'


def bare_metal_trace(path, interrupted, ticks=()):
    """Writes the ETMv4 of interrupted.S, with or without an IRQ in `work`. Returns the arguments that read it.

    `ticks` are the times of the start, of the call of `work` and of its return.
    """
    main, work, vector = 0x1000, 0x100c, 0x1018
    irq = b'\x06\x1d'
    handler = irq + address(work + 4) + address(vector) + TAKEN * 2 + address(vector + 4) + TAKEN + address(work + 4)
    times = [bytes([2, time & 0x7f | 0x80, time >> 7]) for time in ticks] or [b''] * 3
    return raw_trace(path, 'interrupted.S', times[0] + TAKEN + times[1] + handler * interrupted + TAKEN
                     + address(main + 8) + times[2] + TAKEN)
