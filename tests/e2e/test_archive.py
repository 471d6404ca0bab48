"""cstrace archive, and reading what it writes."""
import io
import json
import os
import shutil
import signal
import stat
import subprocess
import tarfile
import time

import pytest

from perfdata import zstd_frame
from support import CSTRACE, ROOT, calls, corpus, cross_compile, cstrace, profile, run, tool

SOURCE = ROOT / 'tests/formats/tiny.c'


@pytest.fixture
def private(tmp_path):
    """Options for a run with its own TMPDIR, which must be empty afterwards."""
    folder = tmp_path / 'temporary'
    folder.mkdir()
    yield {'env': {**os.environ, 'TMPDIR': str(folder)}}
    deadline = time.monotonic() + 20
    while any(folder.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not any(folder.iterdir())


@pytest.fixture
def archive(tmp_path):
    cstrace('archive', corpus('perf/fork-exec.data'), '--symfs', corpus('perf/symfs'), '-o', tmp_path / 'run.cstrace')
    return tmp_path / 'run.cstrace'


def test_an_archive_gives_what_its_trace_gave(archive, private):
    assert profile(archive, **private) == profile(corpus('perf/fork-exec.data'), '--symfs', corpus('perf/symfs'))
    with open(archive, 'rb') as file:
        assert calls(profile('-', stdin=file, **private))['in_child'] == 200
    assert stat.S_IMODE(archive.stat().st_mode) == 0o600


@pytest.mark.parametrize('build_id', ['sha1', 'none'])
def test_separate_debug_files_travel_too(tmp_path, private, build_id):
    board = tmp_path / 'board'
    board.mkdir()
    objcopy = tool('aarch64-linux-gnu-objcopy')
    cross_compile(board / 'tiny', '-O1', '-static', '-nostdlib', f'-Wl,--build-id={build_id}', SOURCE)
    run(objcopy, '--only-keep-debug', 'tiny', 'tiny.dbg', cwd=board)
    run(objcopy, '--strip-all', '--add-gnu-debuglink=tiny.dbg', 'tiny', cwd=board)
    cstrace('record', '--emulate', '--', './tiny', cwd=board)
    cstrace('archive', '-o', tmp_path / 'run.cstrace', cwd=board)
    shutil.rmtree(board)
    assert calls(profile(tmp_path / 'run.cstrace', **private))['leaf'] == 100
    assert 'total += 1' in cstrace('decode', '--source', tmp_path / 'run.cstrace', **private).stdout


def test_a_snapshot_is_packed_with_dumps_from_anywhere(tmp_path, private):
    folder = shutil.copytree(corpus('snapshots/ete_ip'), tmp_path / 'snapshot', copy_function=shutil.copyfile)
    for path in (folder, *folder.iterdir()):
        path.chmod(0o700)
    moved = next(folder.glob('bindir*/*'))
    shutil.move(moved, tmp_path / moved.name)
    core = folder / 'cpu_0.ini'
    core.write_text(core.read_text().replace(str(moved.relative_to(folder)), str(tmp_path / moved.name)))
    cstrace('archive', folder, '-o', tmp_path / 'run.cstrace')
    shutil.rmtree(folder)
    (tmp_path / moved.name).unlink()
    report = profile(tmp_path / 'run.cstrace', **private)
    assert report['instructions'] == 15742  # expected.tsv
    assert not any(binary['path'].startswith('/') for binary in report['binaries'])


def test_missing_binaries_are_warned_of_and_can_be_added_later(tmp_path):
    first, second = tmp_path / 'first', tmp_path / 'second'
    assert '/opt/corpus/calls' in cstrace('archive', corpus('perf/pipe.data'), '-o', first).stderr
    cstrace('archive', first, '--symfs', corpus('perf/symfs'), '-o', second, '--require-complete')
    assert calls(profile(second))['leaf'] == 1000


def test_it_never_writes_over_an_input(archive, tmp_path):
    before = archive.read_bytes()
    assert 'is an input' in cstrace('archive', archive, '-o', archive, status=2).stderr
    assert archive.read_bytes() == before
    program = shutil.copyfile(corpus('perf/symfs/opt/corpus/calls'), tmp_path / 'calls')
    refused = cstrace('archive', corpus('perf/pipe.data'), '--symfs', tmp_path, '-o', program, status=2)
    assert 'is an input' in refused.stderr


def test_a_cut_or_changed_archive_is_refused(archive, private):
    whole = archive.read_bytes()
    middle = len(whole) // 2
    for damaged in (whole[:-1], whole[:middle], whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1:]):
        archive.write_bytes(damaged)
        assert 'copy it again' in cstrace('profile', archive, status=2, **private).stderr


def test_the_temporary_folder_goes_even_if_the_program_is_killed(tmp_path, private):
    cstrace('archive', corpus('perf/threads.data'), '--symfs', corpus('perf/symfs'), '-o', tmp_path / 'run.cstrace')
    with subprocess.Popen([CSTRACE, 'decode', tmp_path / 'run.cstrace'], stdout=subprocess.PIPE, **private) as decode:
        decode.stdout.readline()
        assert any((tmp_path / 'temporary').iterdir())
        decode.send_signal(signal.SIGKILL)


def made_by_hand(path, name, version=b'1\n', zeros=0, **fields):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode='w', format=tarfile.GNU_FORMAT) as tar:
        marker = tarfile.TarInfo('cstrace-archive')
        marker.size = len(version)
        tar.addfile(marker, io.BytesIO(version))
        member = tarfile.TarInfo(name)
        for field, value in fields.items():
            setattr(member, field, value)
        tar.addfile(member)
    path.write_bytes(zstd_frame(packed.getvalue(), zeros))
    return path


@pytest.mark.parametrize('name, fields', [
    ('../../escaped', {}), ('code/../../../escaped', {}), ('{}/escaped', {}),
    ('code', {'type': tarfile.SYMTYPE, 'linkname': '../..'}),
    ('code/x', {'type': tarfile.LNKTYPE, 'linkname': 'cstrace-archive'}),
    ('trace/data', {'type': tarfile.FIFOTYPE}),
])
def test_extraction_makes_only_plain_files_in_its_own_folder(tmp_path, private, name, fields):
    path = made_by_hand(tmp_path / 'odd', name.format(tmp_path), **fields)
    assert 'is refused' in cstrace('info', path, status=2, **private).stderr
    assert not (tmp_path / 'escaped').exists()


def test_limits_and_versions(tmp_path, private):
    bomb = made_by_hand(tmp_path / 'bomb', 'trace/data', zeros=1 << 30)
    assert 'unpacks to more than' in cstrace('info', bomb, status=2, **private).stderr
    newer = made_by_hand(tmp_path / 'newer', 'trace/data', version=b'2\n')
    assert 'use a newer cstrace' in cstrace('info', newer, status=2, **private).stderr


def test_saved_kernel_text_is_packed_however_well_it_compresses(tmp_path, private):
    (tmp_path / 'perf.data/kcore_dir').mkdir(parents=True)
    shutil.copyfile(corpus('perf/per-thread.data'), tmp_path / 'perf.data/data')
    with open(tmp_path / 'perf.data/kcore_dir/kcore', 'wb') as kcore:
        kcore.truncate(300 << 20)
    cstrace('archive', '--symfs', corpus('perf/symfs'), '-o', 'run.cstrace', cwd=tmp_path)
    assert (tmp_path / 'run.cstrace').stat().st_size > (300 - 256 << 20) / 1000
    assert json.loads(cstrace('info', '--format', 'json', tmp_path / 'run.cstrace', **private).stdout)['complete']
