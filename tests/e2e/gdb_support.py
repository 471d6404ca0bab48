"""Runs GDB on a trace and on a live program."""
import json
import os
import platform
import re
import subprocess
import time
from pathlib import Path

import arm64
from recordings import ENVIRONMENT
from support import CSTRACE, cstrace, run, tool, unavailable

WALK_SCRIPT = Path(__file__).with_name('gdb_walk.py')
SYSROOT = '/' if platform.machine() == 'aarch64' else '/usr/aarch64-linux-gnu'


def gdb_16(folder):
    """Debian 13's, with its own libraries."""
    architecture = run('dpkg', '--print-architecture').stdout.strip()
    try:
        tree = arm64.unpacked(['gdb-multiarch'], 'trixie', dependencies=True, architecture=architecture) / 'usr'
    except arm64.Unavailable as why:
        unavailable(str(why))
    [loader] = tree.glob('lib/*-linux-gnu/ld-linux-*')
    script = folder / 'gdb-16'
    script.write_text(f'#!/bin/sh\nPYTHONHOME={tree} exec {loader} --library-path {loader.parent} '
                      f'{tree}/bin/gdb-multiarch --data-directory {tree}/share/gdb "$@"\n')
    script.chmod(0o755)
    return script


def debug(trace, *commands, **options):
    """What each command prints. `trace` is a path or a tuple of arguments. The first item is what comes before."""
    tool('gdb-multiarch')
    words = [word for command in commands for word in ('-ex', r'echo @@@\n', '-ex', command)]
    arguments = trace if isinstance(trace, tuple) else (trace,)
    merged = ('sh', '-c', 'exec "$@" 2>&1', 'sh', CSTRACE, 'gdb', *arguments, '--', '-nx', '-batch', *words)
    return run(*merged, status=None, **options).stdout.split('@@@\n')


def functions_in(backtrace):
    return re.findall(r'^#\d+ +(?:0x\w+ in )?(<[^>]*>|\S+)', backtrace, re.MULTILINE)


def stops_of(done):
    stops = [line for line in done.stdout.splitlines() if line.startswith('STOP')]
    assert stops[-1:] == ['STOP end'], done.stderr
    return stops


def walk_environment(walk, **more):
    return {**os.environ, 'WALK': json.dumps({**walk, **more})}


def walk_trace(gdb, trace, walk):
    return stops_of(cstrace('gdb', '--gdb', gdb, trace, '--', '-nx', '-batch', '-ex', 'monitor goto begin', '-x',
                            WALK_SCRIPT, env=walk_environment(walk, live=False, undo=not walk['reverse'])))


def walk_live(gdb, binary, walk, folder):
    # GDB 13 cannot unwind a signal's frame that has SVE state, and `record full` loses frames with signed returns.
    cpu = ('-cpu', 'neoverse-n1') if 'on_signal' in walk['starts'] or walk['reverse'] else ()
    qemu = subprocess.Popen([tool('qemu-aarch64'), *cpu, '-L', SYSROOT, '-g', 'socket', binary], env=ENVIRONMENT,
                            cwd=folder)
    try:
        # The socket has its name a moment before it listens.
        while qemu.poll() is None and not is_listening(qemu.pid):
            time.sleep(0.01)
        return stops_of(run(gdb, '-nx', '-batch', '-ex', f'set sysroot {SYSROOT}',
                            '-ex', 'handle SIGUSR1 nostop noprint', '-ex', 'target remote socket', '-x', WALK_SCRIPT,
                            binary, cwd=folder, env=walk_environment(walk, live=True, undo=False)))
    finally:
        qemu.kill()
        qemu.wait()


def is_listening(pid):
    accepts = '00010000'
    rows = [row.split() for row in Path('/proc/net/unix').read_text().splitlines()]
    listening = {f'socket:[{row[6]}]' for row in rows if row[3] == accepts}
    try:
        return any(os.readlink(link) in listening for link in Path(f'/proc/{pid}/fd').iterdir())
    except FileNotFoundError:
        return False
