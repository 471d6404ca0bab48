"""The board itself, judged by perf alone: if these fail, the fault is not cstrace's."""
import pytest

from rig import Machine

RECORD = 'perf record -q -N -B --no-bpf-event'
BRANCHES = 'perf script --itrace=b -F ip,sym,addr'


@pytest.fixture(scope='module')
def juno(boot):
    return boot(Machine('juno'), {
        'etr': f'{RECORD} -e cs_etm/@tmc_etr0/u -- workload 1000 && {BRANCHES}',
        'etf': f'{RECORD} -e cs_etm/@tmc_etf0/u --per-thread -- workload 1000 && {BRANCHES}',
        'failure': 'echo out; echo error >&2; cp ../etf/perf.data kept; exit 3',
    })


@pytest.mark.parametrize('sink', ['etr', 'etf'])
def test_perf_counts_every_call(juno, sink):
    step = juno[sink].check()
    assert sum(line.endswith(' leaf') for line in step.stdout.splitlines()) == 1000
    assert f'{sink} flush' in step.hardware_log and 'LOST' not in step.hardware_log


def test_a_step_keeps_its_own_results(juno):
    step = juno['failure']
    assert (step.status, step.stdout, step.stderr, step.hardware_log) == (3, 'out\n', 'error\n', '')
    assert (step.folder / 'kept').read_bytes().startswith(b'PERFILE2')
