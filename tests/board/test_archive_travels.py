"""An archive made on the board decodes on the host with no option."""
import pytest

from rig import Machine
from support import ROOT, calls, cross_compile, cstrace, profile

ARCHIVE = 'cstrace archive -o run.cstrace && rm -r perf.data'


@pytest.fixture(scope='module')
def board(boot, tmp_path_factory):
    program = cross_compile(tmp_path_factory.mktemp('build') / 'clock', '-O1', ROOT / 'tests/e2e/programs/clock.c')
    return boot(Machine('juno'), {
        'cstrace': f'cstrace record -- clock && {ARCHIVE}',
        'perf': f'perf record -q -N --no-bpf-event -e cs_etm//u -- clock && {ARCHIVE}',
        'kernel': f'cstrace record --kernel -- clock && {ARCHIVE}',
    }, files={'clock': program})


@pytest.mark.parametrize('recorder', ['cstrace', 'perf'])
def test_libraries_the_vdso_and_source_lines_travel(board, recorder):
    archive = board[recorder].check().folder / 'run.cstrace'
    report = profile(archive, '--require-complete')
    assert [calls(report)[name] for name in ('tick', 'getppid', '__kernel_clock_gettime')] == [50, 50, 50]
    listing = cstrace('decode', '--source', '--function', 'tick', archive).stdout
    assert 'clock_gettime(CLOCK_MONOTONIC, &now);' in listing


def test_kernel_text_travels(board):
    report = profile(board['kernel'].check().folder / 'run.cstrace')
    assert calls(report)['tick'] == calls(report)['__arm64_sys_getppid'] == 50
