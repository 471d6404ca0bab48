#!/usr/bin/python3
"""Gives cstrace cut and corrupted copies of the corpus. Each run must end within 10 s of CPU time and 1 GiB, with
status 0 or 2, and no cut file may be called complete. A seed always gives the same copies."""
import argparse
import json
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

SECONDS, KIB = 10, 1 << 20
COMMANDS = [['profile', '--format', 'json'], ['profile', '--format', 'json', '--engine', 'opencsd'],
            ['info', '--format', 'json']]


def corrupt(data: bytes, chance: random.Random) -> bytes:
    changed = bytearray(data)
    for _ in range(chance.choice([1, 1, 3, 20])):
        # Headers are a small part of a file and most of its structure.
        at = chance.randrange(min(len(data), chance.choice([256, 2048, len(data), len(data)])))
        flipped = bytes([data[at] ^ 1 << chance.randrange(8)])
        noise = chance.randbytes(chance.choice([1, 4, 64]))
        filling = chance.choice([flipped, noise, b'\xff' * 8, bytes(8), b'\xff\xff\xff\x7f'])
        changed[at:at + len(filling)] = filling
    return bytes(changed[:len(data)])


def make_copy(original: Path, copy: Path, chance: random.Random) -> bool:
    """Returns whether the copy is cut in a way that a reader can know of; a snapshot states no lengths."""
    victim = copy
    if original.is_dir():
        shutil.copytree(original, copy, copy_function=os.symlink)
        for folder in [copy, *copy.rglob('*/')]:
            if not folder.is_symlink():
                folder.chmod(0o700)
        files = sorted(path for path in copy.iterdir() if path.is_file() and path.stat().st_size > 0)
        buffers = [path for path in files if f'={path.name}' in (copy / 'trace.ini').read_text()]
        victim = chance.choice(chance.choice([files, buffers or files]))
    data = (victim if original.is_dir() else original).read_bytes()
    cut = chance.random() < 0.3
    victim.unlink(missing_ok=True)
    victim.write_bytes(data[:chance.randrange(len(data))] if cut else corrupt(data, chance))
    return cut and not original.is_dir()


def limit_time() -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))


def check(command: list[str], cut: bool, output: Path) -> tuple[str, float, int]:
    """Returns the outcome, which starts with FAILED if it is bad, and the CPU seconds and KiB that it took."""
    with open(output, 'wb') as file:
        process = subprocess.Popen(command, stdout=file, stderr=subprocess.DEVNULL, preexec_fn=limit_time)
    _, wait_status, usage = os.wait4(process.pid, 0)
    process.returncode = status = os.waitstatus_to_exitcode(wait_status)
    complete = status == 0 and json.loads(output.read_text())['complete']
    outcome = 'refused' if status == 2 else 'complete' if complete else 'not complete'
    if status not in (0, 2):
        outcome = f'FAILED with status {status}'
    elif usage.ru_maxrss > KIB:
        outcome = 'FAILED by using too much memory'
    elif cut and complete:
        outcome = 'FAILED by calling a cut file complete'
    return outcome, usage.ru_utime + usage.ru_stime, usage.ru_maxrss


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('cstrace', type=Path)
    parser.add_argument('corpus', type=Path)
    parser.add_argument('--count', type=int, default=1000)
    parser.add_argument('--seed', type=int, default=0, help='of the first copy')
    parser.add_argument('--keep', type=Path, help='a folder for the copies that fail')
    arguments = parser.parse_args()
    corpus = arguments.corpus.resolve()
    recordings = sorted(corpus.glob('*/*.data')) + sorted(Path(__file__).parents[1].glob('formats/*/*.cstrace'))
    snapshots = sorted(path.parent for path in corpus.glob('snapshots/*/snapshot.ini'))
    outcomes: Counter[str] = Counter()
    most_seconds, most_kib = 0.0, 0
    for seed in range(arguments.seed, arguments.seed + arguments.count):
        chance = random.Random(seed)
        original = chance.choice(chance.choice([recordings, recordings, snapshots]))
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder) / original.name
            cut = make_copy(original, copy, chance)
            words = chance.choice(COMMANDS)
            command = [str(arguments.cstrace), *words, '--symfs', str(corpus / 'perf/symfs'), str(copy)]
            outcome, seconds, kib = check(command, cut, Path(folder) / 'output')
            if outcome.startswith('FAILED'):
                print(f'seed {seed}: {" ".join(words)} on {original.name} {outcome}', flush=True)
                if arguments.keep:
                    arguments.keep.mkdir(exist_ok=True)
                    shutil.move(copy, arguments.keep / f'{seed}-{original.name}')
        outcomes[outcome] += 1
        most_seconds, most_kib = max(most_seconds, seconds), max(most_kib, kib)
    print(', '.join(f'{count} {outcome}' for outcome, count in sorted(outcomes.items())))
    print(f'at most {most_seconds:.2f} s and {most_kib >> 10} MiB')
    return int(any(outcome.startswith('FAILED') for outcome in outcomes))


if __name__ == '__main__':
    sys.exit(main())
