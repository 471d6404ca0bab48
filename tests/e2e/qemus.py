"""The QEMUs that the tests record with."""
import os
from pathlib import Path

from support import tool, unavailable

QEMUS = ('system', 'conda-forge')


def choose_qemu(monkeypatch, which):
    """`system` is whichever cstrace finds by itself. `./dev test` gets the other."""
    if which == 'system':
        tool('qemu-aarch64')
        return
    cache = Path(os.environ.get('XDG_CACHE_HOME') or Path.home() / '.cache')
    qemu = Path(os.environ.get('CSTRACE_SECOND_QEMU') or cache / 'cstrace/qemu-10/bin/qemu-execve-aarch64')
    if not qemu.exists():
        unavailable(f'no QEMU 10 at {qemu}; ./dev test gets it if micromamba is installed')
    monkeypatch.setenv('CSTRACE_QEMU', str(qemu))
