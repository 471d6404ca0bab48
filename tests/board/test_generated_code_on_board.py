"""Code from a JIT compiler, through the kernel's drivers. The counts are those in the source of samples/jit.c."""
import pytest

from recordings import assert_exact, report
from rig import Machine
from support import ROOT, calls, cross_compile, gap_causes


@pytest.fixture(scope='module')
def board(boot, tmp_path_factory):
    program = cross_compile(tmp_path_factory.mktemp('build') / 'jit', '-O1', '-static', ROOT / 'samples/jit.c')
    return boot(Machine('juno'), {
        'jitdump': 'cstrace record -- jit jitdump && rm jit-*.dump',
        'perf': 'perf record -q -N --no-bpf-event -k 1 -e cs_etm//u -- jit jitdump',
        'map': 'cstrace record -- jit map',
    }, files={'jit': program})


@pytest.mark.parametrize('step', ['jitdump', 'perf'])
def test_a_jitdumps_times_tell_two_functions_at_one_address_apart(board, step):
    board[step].check()
    assert_exact(report(board, step), add_9=100, add_19=100)


def test_a_copy_of_memory_is_decoded_and_not_called_complete(board):
    board['map'].check()
    result = report(board, 'map')
    assert calls(result)['add_9'] == 100 and gap_causes(result) == {'unverified-code'}


def test_bytes_that_the_user_supplies_are_trusted(board):
    assert_exact(report(board, 'map', '--image', f'{board["map"].check().folder}/jit.bin@0x10000000'), add_9=100)
