"""An output file appears whole or not at all, and never in place of an input."""
import os
import shutil
import signal
import stat
import subprocess
import time

import pytest

from support import CSTRACE, ROOT, corpus, cross_compile, cstrace, run


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cross_compile('app', shutil.copy(ROOT / 'samples/demo.c', 'app.c'))
    cstrace('coverage', '--emulate', '--keep-trace', 'perf.data', '-o', 'base.json', '--', './app')
    return tmp_path


@pytest.mark.parametrize('command', [
    'info -o perf.data',
    'profile - -o perf.data < perf.data',
    'profile --format bolt -o app',
    'decode --source -o app.c',
    'coverage -o app.c',
    'coverage --emulate -o app -- ./app',
    'coverage --baseline base.json -o base.json',
    'coverage --emulate --keep-trace new.data -o ./new.data -- ./app',
    'coverage --format lcov=both --format json=./both',
])
def test_no_input_is_replaced(folder, command):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    message = run('sh', '-c', f'"$0" {command}', CSTRACE, status=2).stderr
    assert 'is an input' in message or 'cannot both go to' in message
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_dev_stdout_adds_to_a_log(folder):
    run('sh', '-c', '{ echo before; "$0" profile -o /dev/stdout; echo after; } > log', CSTRACE)
    lines = (folder / 'log').read_text().splitlines()
    assert (lines[0], lines[-1]) == ('before', 'after') and 'Functions' in lines


def test_a_private_file_stays_private(folder):
    (folder / 'private').touch(0o600)
    cstrace('profile', '-o', 'private')
    assert stat.S_IMODE((folder / 'private').stat().st_mode) == 0o600


@pytest.mark.parametrize('command, status', [('profile -o kept', 2), ('record --emulate -o kept -- ./app', 125)])
def test_a_read_only_file_is_not_replaced(folder, command, status):
    (folder / 'kept').write_text('precious')
    (folder / 'kept').chmod(0o444)
    assert 'is read-only' in cstrace(*command.split(), status=status).stderr
    assert (folder / 'kept').read_text() == 'precious'


def test_a_killed_command_leaves_nothing(tmp_path):
    command = [CSTRACE, 'decode', '--disasm', corpus('snapshots/bugfix-exact-match'), '-o', tmp_path / 'listing']
    with subprocess.Popen(command) as decoder:
        while 'wchar: 0\n' in open(f'/proc/{decoder.pid}/io').read():
            time.sleep(0.001)
        decoder.kill()
    assert (decoder.returncode, os.listdir(tmp_path)) == (-signal.SIGKILL, [])
