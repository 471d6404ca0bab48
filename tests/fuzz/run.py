#!/usr/bin/python3
"""Runs libFuzzer targets one after another, seeded from the corpus if it is there. See docs/file-formats.md."""
import argparse
import io
import os
import struct
import subprocess
import sys
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CORPUS = Path(os.environ.get('CSTRACE_CORPUS', ROOT / '../shared/corpus'))
LONGEST_INPUT = {'perf_data': 32768, 'snapshot': 2048, 'archive': 8192, 'jitdump': 2048, 'packets': 2048,
                 'engines': 256}


def perf_data_seeds() -> Iterator[bytes]:
    for path in [*CORPUS.glob('*/*.data'), *ROOT.glob('tests/formats/*/*.data')]:
        yield path.read_bytes()


def snapshot_seeds() -> Iterator[bytes]:
    yield '\f'.join([
        '[device_list]\na=a.ini\nb=b.ini\nc=c.ini\nd=d.ini\n[trace]\nmetadata=trace.ini\n',
        '[trace_buffers]\nbuffers=x,y\n[x]\nname=ETB\nfile=trace.bin\nformat=coresight\n'
        '[y]\nname=RAW\nfile=trace.bin\nformat=source_data\n'
        '[source_buffers]\netm=ETB,RAW\nptm=ETB\nstm=ETB\n[core_trace_sources]\ncpu=etm\n',
        '[device]\nname=cpu\nclass=core\ntype=Cortex-A53\n[regs]\nPC(size:64)=0\n'
        '[dump1]\nfile=trace.bin\naddress=0x1000\nlength=8\noffset=4\nspace=EL1N\n',
        '[device]\nname=etm\nclass=trace_source\ntype=ETM4\n[regs]\n'
        'TRCCONFIGR(0x4)=1\nTRCTRACEIDR=0x10\nTRCIDR0=0x28000ea1\nTRCIDR2=0x488 ; comment\n',
        '[device]\nname=ptm\nclass=trace_source\ntype=PTM1.1\n[regs]\nETMCR=0\nETMTRACEIDR=0x11\nETMIDR=0\nETMCCER=0\n',
        '[device]\nname=stm\nclass=trace_source\ntype=STM\n[regs]\nSTMTCSR=0x200000\n',
    ]).encode()


def archive_seeds() -> Iterator[bytes]:
    yield from (path.read_bytes() for path in ROOT.glob('tests/formats/*/*.cstrace'))
    for dialect in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode='w', format=dialect) as tar:
            for name in ('cstrace-archive', 'trace/data', 'code/' + 'long/' * 25 + 'name'):
                member = tarfile.TarInfo(name)
                member.size = 2
                tar.addfile(member, io.BytesIO(b'1\n'))
        yield packed.getvalue()[:5120]


def jitdump_seeds() -> Iterator[bytes]:
    def record(kind: int, body: bytes) -> bytes:
        return struct.pack('<IIQ', kind, 16 + len(body), 0) + body

    def load(index: int, address: int, code: bytes) -> bytes:
        return record(0, struct.pack('<IIQQQQ', 1, 1, address, address, len(code), index) + b'f\0' + code)

    for padding in (0, 0xdeadbeef):
        yield b''.join([
            struct.pack('<6IQQ', 0x4a695444, 1, 40, 183, padding, 1, 0, 0),
            record(2, struct.pack('<QQQII', 0x1000, 1, 0x1044, 7, 0) + b'a.js\0'),
            load(1, 0x1000, b'12345678'), load(2, 0x1004, b'abcdefgh'),
            record(1, struct.pack('<II5Q', 1, 1, 0x2000, 0x1000, 0x2000, 8, 1)),
            record(4, b'\n1004 4 name\n0x1000 0x10 other\n')])


def packets_seeds() -> Iterator[bytes]:
    yield b'\0' + bytes(11) + b'\x80\x01\x01\x00\x04\x85' + bytes(8) + b'\x30\xf7'
    for choice, pattern in ((1, 'juno*/cstrace.bin'), (2, '*/DSTREAM_0.bin'), (4, '*/session1.bin')):
        for path in CORPUS.glob('snapshots/' + pattern):
            trace = path.read_bytes()
            yield from (bytes([choice]) + trace[at:at + 2032] for at in range(0, min(len(trace), 16384), 2048))


def engines_seeds() -> Iterator[bytes]:
    for protocol in (0, 1):
        yield bytes([protocol]) + b'\xf6\xf7\xf8\xf7\x95\x03\xf7\xf6\x06\x05\x95\x06\x04\x95\x00\xc3'


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    'perf_data': perf_data_seeds, 'snapshot': snapshot_seeds, 'archive': archive_seeds,
    'jitdump': jitdump_seeds, 'packets': packets_seeds, 'engines': engines_seeds,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('build', type=Path, help='a build folder configured with -DCSTRACE_FUZZ=ON')
    parser.add_argument('targets', nargs='*', default=list(SEEDS), help=', '.join(SEEDS))
    parser.add_argument('--minutes', type=float, default=15, help='for each target')
    arguments = parser.parse_intermixed_args()
    failed = []
    for name in arguments.targets:
        inputs = arguments.build / 'inputs' / name
        inputs.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(SEEDS[name]()):
            (inputs / f'seed-{number}').write_bytes(seed)
        command = [arguments.build / f'tests/fuzz/fuzz_{name}', inputs, f'-max_len={LONGEST_INPUT[name]}',
                   f'-max_total_time={round(arguments.minutes * 60)}', '-timeout=10', '-rss_limit_mb=1024',
                   '-print_funcs=0', f'-artifact_prefix={arguments.build}/{name}-']
        # OpenCSD 1.3.3 leaks with every decoder, and the sanitizer's quarantine is not memory that cstrace uses.
        environment = {'ASAN_OPTIONS': 'detect_leaks=0:quarantine_size_mb=32', **os.environ}
        if subprocess.run(command, env=environment).returncode != 0:
            failed.append(name)
    print(f'faults found by: {", ".join(failed)}' if failed else 'no faults found')
    return 1 if failed else 0


if __name__ == '__main__':
    sys.exit(main())
