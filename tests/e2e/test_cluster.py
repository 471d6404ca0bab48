"""`python3 -m cstrace.cluster` gives the bytes that one `cstrace profile` does."""
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from python_support import ENVIRONMENT, python
from support import ROOT, cross_compile, cstrace, run, tool

FORMATS = ROOT / 'tests/formats'
TINY = FORMATS / '0.1/tiny.cstrace'
LONG = os.environ.get('CSTRACE_LONG') == '1'
PATIENCE = 300  # seconds, after which a test takes the cluster to hang


def one_profile(*inputs, **options):
    return cstrace('profile', '--format', 'json', *inputs, **options).stdout


@contextlib.contextmanager
def started(*arguments, cwd, env={}):
    command = subprocess.Popen([sys.executable, '-m', 'cstrace.cluster', *map(str, arguments)], cwd=cwd, text=True,
                               env=ENVIRONMENT | {'TMPDIR': str(cwd)} | env, stderr=subprocess.PIPE,
                               start_new_session=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    try:
        yield command
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(command.pid, signal.SIGKILL)
        command.communicate()


@contextlib.contextmanager
def reader_of(fifo, command):
    """The worker that has opened the pipe, and now waits for it to be written."""
    writer, deadline = None, time.monotonic() + PATIENCE
    while command.poll() is None:
        assert time.monotonic() < deadline, f'no worker opened {fifo}'
        with contextlib.suppress(OSError, psutil.Error):
            writer = writer or os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)
            readers = [child for child in psutil.Process(command.pid).children(recursive=True)
                       if fifo in map(Path.readlink, Path(f'/proc/{child.pid}/fd').iterdir())]
            if readers:
                break
        with contextlib.suppress(subprocess.TimeoutExpired):
            command.wait(0.05)
    assert command.poll() is None, command.stderr.read()
    yield readers[0]
    readers[0].wait(PATIENCE)
    os.close(writer)


def test_a_killed_worker_and_a_bad_input_change_nothing(tmp_path):
    """One build lies at two paths, and each recording has other counts and another process."""
    program = cross_compile(tmp_path / 'interp', '-O1', '-static', ROOT / 'samples/interp.c')
    shutil.copy(program, tmp_path / 'copy')
    for number in range(1000 - 8 if LONG else 6):
        name = ('./copy', program)[number % 2]
        cstrace('record', '--emulate', '-o', 'runs/', '--', name, 1 + number % 7, cwd=tmp_path)
    (tmp_path / 'bad').write_text('no trace')
    others = [TINY, TINY, FORMATS / '0.2/jit.data.xz', 'bad', FORMATS / '0.2/select.json', FORMATS / '0.2/tests.json',
              FORMATS / '0.2/deleted.data']
    inputs = [*['runs'] * (1 if LONG else 6), *others, 'late']
    os.mkfifo(tmp_path / 'late')
    with started(*inputs, '-o', 'all.json', '--jobs', 2, cwd=tmp_path) as command:
        with reader_of(tmp_path / 'late', command) as worker:
            os.replace(shutil.copy(TINY, tmp_path), tmp_path / 'late')
            worker.send_signal(signal.SIGKILL)
        _, messages = command.communicate(timeout=PATIENCE)
    assert command.returncode == 0, messages
    assert (tmp_path / 'all.json').read_text() == one_profile(*inputs, cwd=tmp_path)
    assert 'not complete\n' in messages and '\n  unreadable-input, 1 gap: bad: bad is not a perf.data' in messages


@pytest.mark.parametrize('failures', [0, 3] if LONG else [0])
def test_an_input_that_kills_every_worker_is_named(tmp_path, failures):
    """There are enough inputs for that one to share its task."""
    os.mkfifo(tmp_path / 'deadly')
    with started(*[TINY] * 9, 'deadly', *[TINY] * 9, '-o', 'all.json', '--jobs', 1, '--require-complete', cwd=tmp_path,
                 env={'DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES': str(failures)}) as command:
        for _ in range(2 * (failures + 1)):
            with reader_of(tmp_path / 'deadly', command) as worker:
                worker.send_signal(signal.SIGKILL)
        _, messages = command.communicate(timeout=PATIENCE)
    assert command.returncode == 1 and 'deadly: every worker that read it died' in messages
    found, expected = one_profile(tmp_path / 'all.json'), one_profile(*[TINY] * 18)
    assert found.partition('"sources"')[2] == expected.partition('"sources"')[2] != ''


def test_ctrl_c_ends_the_command_quietly(tmp_path):
    os.mkfifo(tmp_path / 'endless')
    with started('endless', '-o', 'all.json', cwd=tmp_path) as command:
        with reader_of(tmp_path / 'endless', command):
            os.killpg(command.pid, signal.SIGINT)
        _, messages = command.communicate(timeout=PATIENCE)
    assert command.returncode == 130 and messages == '' and not (tmp_path / 'all.json').exists()


def test_a_worker_that_cannot_start_is_given_up(tmp_path):
    script = '''if True:
        import sys, cstrace._local_cluster, cstrace.cluster
        cstrace._local_cluster.SECONDS_TO_START = 1
        sys.exit(cstrace.cluster.main())'''
    dying = {'TMPDIR': str(tmp_path), 'DASK_DISTRIBUTED__WORKER__PRELOAD': 'import os; os._exit(1)'}
    done = python('-c', script, TINY, '-o', 'all.json', cwd=tmp_path, env=dying, status=2)
    assert 'cstrace: error: the local cluster did not start' in done.stderr


def test_a_running_cluster_is_used(tmp_path):
    script = '''if True:
        import sys, distributed, cstrace.cluster
        with distributed.LocalCluster(n_workers=1, processes=False, protocol='tcp', host='127.0.0.1',
                                      dashboard_address='127.0.0.1:0', worker_dashboard_address='127.0.0.1:0',
                                      scheduler_kwargs={'dashboard': False}) as local:
            for arguments in (sys.argv[1:], ['absent', '-o', 'none.json']):
                sys.argv[1:] = [*arguments, '--scheduler', local.scheduler_address]
                print(cstrace.cluster.main(), local.scheduler.n_tasks)'''
    inputs = [FORMATS / '0.1/tiny.data'] * 3 + ['--symfs', FORMATS / '0.1']
    done = python('-c', script, *inputs, '-o', 'all.json.zst', cwd=tmp_path, env={'TMPDIR': str(tmp_path)})
    assert done.stdout == '0 4\n2 6\n'
    assert run(tool('zstd'), '-dc', tmp_path / 'all.json.zst').stdout == one_profile(*inputs)
    assert 'absent: No such file' in done.stderr and not (tmp_path / 'none.json').exists()


def test_the_output_is_checked_before_any_work(tmp_path):
    trace = shutil.copy(TINY, tmp_path)
    assert 'is an input' in python('-m', 'cstrace.cluster', trace, '-o', trace, status=2).stderr
    assert 'cannot write' in python('-m', 'cstrace.cluster', trace, '-o', tmp_path / 'no/all.json', status=2).stderr
