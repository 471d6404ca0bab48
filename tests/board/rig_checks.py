"""The board itself, judged by perf alone: if these fail, the fault is not cstrace's. They share juno's boot."""
import pytest

RECORD = 'perf record -q -N -B --no-bpf-event'
BRANCHES = 'perf script --itrace=b -F ip,sym,addr'
STEPS = {
    'perf_etr': f'{RECORD} -e cs_etm/@tmc_etr0/u -- workload 1000 && {BRANCHES}',
    'perf_etf': f'{RECORD} -e cs_etm/@tmc_etf0/u --per-thread -- workload 1000 && {BRANCHES}',
    'failure': 'echo out; echo error >&2; echo a line for the log > /dev/kmsg\n'
               'cp ../perf_etf/perf.data kept; exit 3',
}


class Rig:
    @pytest.mark.parametrize('sink', ['etr', 'etf'])
    def test_perf_counts_every_call(self, board, sink):
        step = board[f'perf_{sink}'].check()
        assert sum(line.endswith(' leaf') for line in step.stdout.splitlines()) == 1000
        assert f'{sink} flush' in step.hardware_log and 'LOST' not in step.hardware_log

    def test_a_step_keeps_its_own_results(self, board):
        step = board['failure']
        assert (step.status, step.stdout, step.stderr, step.hardware_log) == (3, 'out\n', 'error\n', '')
        assert 'a line for the log' in step.kernel_log and 'a line' not in board['perf_etf'].kernel_log
        assert (step.folder / 'kept').read_bytes().startswith(b'PERFILE2')
