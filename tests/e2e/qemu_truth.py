"""Records under the emulator while a second plugin counts each instruction, and compares profiles with that."""
import functools
import os
import resource
import struct
import tempfile
from collections import Counter
from pathlib import Path

from support import cstrace, run, tool

PROGRAMS = Path(__file__).parent / 'programs'
ANONYMOUS = 0  # in place of an inode


@functools.cache
def counting_plugin():
    plugin = tempfile.NamedTemporaryFile(suffix='.so')
    run(tool('cc'), '-O2', '-shared', '-fPIC', '-o', plugin.name, PROGRAMS / 'count_plugin.c')
    return plugin


def no_core_dumps():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def record_and_count(output, *command, options=(), **run_options):
    """Returns the finished recorder, and how often each (inode, file offset) started to run."""
    tool('qemu-aarch64')
    with tempfile.NamedTemporaryFile() as table:
        table.truncate(1 << 28)
        environment = os.environ | {'QEMU_PLUGIN': f'{counting_plugin().name},out={table.name}'}
        done = cstrace('record', '--emulate', '-o', output, *options, '--', *command, env=environment,
                       preexec_fn=no_core_dumps, **run_options)
        entries, = struct.unpack('Q', table.read(8))
        counts = Counter()
        for inode, offset, count in struct.iter_unpack('3Q', table.read(24 * entries)):
            counts[inode, offset if inode else offset % 4096] += count
    return done, +counts


def place_finder(path):
    """A function from an address in the file's code to its (inode, file offset)."""
    if path in ('[sigpage]', '[vdso]'):
        return lambda address: (ANONYMOUS, address)
    segments = run(tool('aarch64-linux-gnu-readelf'), '-lW', path).stdout.splitlines()
    (offset, start), = (line.split()[1:3] for line in segments if 'LOAD' in line and 'R E' in line)
    inode, shift = os.stat(path).st_ino, int(offset, 16) - int(start, 16)
    return lambda address: (inode, address + shift)


def place_of(path, symbol):
    table = (line.split() for line in run(tool('aarch64-linux-gnu-nm'), path).stdout.splitlines())
    address, = (fields[0] for fields in table if fields[-1] == symbol)
    return place_finder(path)(int(address, 16))


def decoded_counts(report):
    counts = Counter()
    for binary in report['binaries']:
        if binary['ranges']:
            place = place_finder(binary['path'])
            for run_of in binary['ranges']:
                for address in range(int(run_of['start'], 16), int(run_of['end'], 16), 4):
                    counts[place(address)] += run_of['count']
    return counts


def differences(report, truth):
    """For each place where they differ, QEMU's count less the profile's."""
    decoded = decoded_counts(report)
    return {place: truth[place] - decoded[place] for place in {*truth, *decoded} if truth[place] != decoded[place]}
