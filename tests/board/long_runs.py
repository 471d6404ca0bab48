"""Triggers, crashes, and the ways to record a long run. A module adds STEPS to its boot, and inherits LongRuns.

With CSTRACE_LONG=1, the trigger is tried 20 times, after over 100 times its buffer of trace, and slowdowns are printed.
"""
import re

import pytest

from recordings import LONG, UNTIL_RECORDING, as_user, assert_exact, leaves, only_if_long, report
from support import calls, cstrace, gap_causes, hottest

RUNS = 20 if LONG else 1
USUAL_CALLS = 3_300_000 if LONG else 100_000  # at over two bytes each
SNAPSHOT = 'cstrace record --snapshot --buffer 64K'
SLOW = 'cstrace record --timestamps --buffer 256K --slower-than 150us --max-snapshots 5'
LOSSLESS = 'cstrace record --lossless --buffer 256K'
HOT = 'rare hot 600'
MODES = {'untraced': '', 'plain': '-o /dev/null', 'lossless': '--lossless', 'snapshot': '--snapshot',
         'waiting': '--trigger rare', 'strobe': '--strobe 100us/10ms', 'rotate': '--lossless --rotate 0.02 -o runs',
         'reduce': '--lossless --reduce --buffer 256K', 'small': '--lossless --buffer 256K',
         'pipe': '--lossless -o - >/dev/null', 'timing': '--trigger hot1 --slower-than 1s'}


def on_small_disk(options, command):
    return (f'mkdir small; mount -t tmpfs -o size=128k small small\n'
            f'{options} -o small/perf.data -- {command}; status=$?\n'
            f'mv small/perf.data .; umount small; exit $status')


def again_if_dropped(command):
    """The driver drops a shared sink if its last two users stop together. The recorder must then say so."""
    return (f'{command} 2>log; status=$?\n'
            f'if ! grep -q "recording is empty.*stopped together" log; then cat log >&2; exit $status; fi\n{command}')


def amid_busy_threads(buffer):
    """More steps. Where those threads share the sink, it must hold all that they do until tracing has stopped."""
    record = f'cstrace record --snapshot --buffer {buffer}'
    return {'crowd': again_if_dropped(f'{record} --trigger rare -- rare crowd 300000'),
            'worker': again_if_dropped(f'{record} -- rare workers 300000')}


STEPS = {
    'trigger': f'for i in $(seq {RUNS}); do {SNAPSHOT} --trigger rare -o $i.data -- rare call {USUAL_CALLS}; done',
    'trigger_attached': f'> wait; rare wait 50000 & {SNAPSHOT} --trigger rare -p $! & {UNTIL_RECORDING}; rm wait; wait',
    'trigger_in_thread': f'{SNAPSHOT} --trigger rare -- rare thread 500000',
    'slow': f'{SLOW} --trigger handle -- rare slow 100000',
    'strobe': f'cstrace record --strobe 50us/300us -- {HOT}',
    'whole': f'{LOSSLESS} -o - -- {HOT} | cat > perf.data',
    'reduce': f'cstrace record --lossless --buffer 64K --reduce -- {HOT}',
    'rotate': f'{LOSSLESS} --rotate 0.005 -o runs -- sh -c "threads 30000; act fork 20000"',
    'disk_full': on_small_disk(LOSSLESS, 'rare call 2000000'),
    'closed_pipe': f'{LOSSLESS} -o - -- rare call 2000000 | head -c 600000 > perf.data',
}
# These do not depend on the kind of sink.
OTHER_STEPS = {
    'trigger_in_library': as_user(f'{SNAPSHOT} --trigger getppid -- dynamic_rare library 20000'),
    'trigger_in_child': f'{SNAPSHOT} --trigger rare -- sh -c "> wait; rare wait 100 & usleep 50000; rm wait; wait"',
    'tail': f'{SLOW} --trigger forward -- rare tail 100000',
    'machine_disk_full': on_small_disk('cstrace record -a --strobe 200us/1ms', 'rare call 4000000'),
}
if LONG:
    STEPS |= {f'time_{name}': f'cstrace record {options} -- rare hot 20000' if options else 'rare hot 20000'
              for name, options in MODES.items()}
    STEPS |= {f'memory_{times}': f'time -f %M {LOSSLESS} --reduce -- rare call {times * 500_000}' for times in (1, 10)}


def occasions(step):
    return [re.sub(r'\d[\d.]*', 'N', each) for each in re.findall(r'saved a snapshot of [^:\n]*: (.*)', step.stderr)]


def assert_has_the_way_to(function, result):
    assert [calls(result).get(name) for name in ('first_step', 'second_step')] == [1, 1]
    # The breakpoint comes before the first instruction, which never runs traced if the recorder wakes on that CPU.
    assert calls(result).get(function, 1) == 1


def assert_caught_the_slow_call(board, step, function):
    assert occasions(board[step].check()) == [f'a call of {function} took N us in thread N']
    assert calls(report(board, step))['rehash'] == 1


class LongRuns:
    def test_a_trigger_keeps_the_way_to_one_rare_call(self, board):
        assert occasions(board['trigger'].check()) == ['thread N called rare'] * RUNS
        assert len(board['trigger'].stdout.split()) == RUNS  # each ran to its end
        for run in range(1, RUNS + 1):
            result = report(board, 'trigger', file=f'{run}.data')
            assert_has_the_way_to('rare', result)
            assert 10_000 < calls(result)['usual'] < 33_000

    def test_a_trigger_in_a_running_process(self, board):
        assert occasions(board['trigger_attached'].check()) == ['thread N called rare']
        assert_has_the_way_to('rare', report(board, 'trigger_attached'))

    @pytest.mark.parametrize('step', ['trigger_in_thread', 'crowd'])
    def test_a_trigger_in_a_later_thread_is_kept_whatever_the_others_do(self, board, step):
        assert occasions(board[step].check()) == ['thread N called rare']
        assert_has_the_way_to('rare', report(board, step))
        assert calls(report(board, step))['usual'] > 1000

    def test_one_slow_call_among_2000_fires_and_no_other(self, board):
        assert_caught_the_slow_call(board, 'slow', 'handle')
        trace = board['slow'].folder / 'perf.data'
        text = cstrace('profile', '--slowest', 'handle', '--symfs', board.root, trace).stdout
        assert re.search(r'if \(request == 1234\) rehash\(\);\n +the slowest call takes the branch', text)

    def test_a_childs_crash_is_saved_and_named(self, board):
        step = board['worker'].check()
        assert occasions(step) == ['process N (rare) crashed with SIGSEGV']
        listing = cstrace('decode', '--function', 'doomed', '--symfs', board.root, step.folder / 'perf.data')
        assert 'data fault' in listing.stdout and 'SIGSEGV' in listing.stderr

    def test_a_pipe_loses_nothing(self, board):
        assert_exact(report(board, 'whole'), hot1=600, hot12=600)

    @pytest.mark.parametrize('step, cause', [('disk_full', 'No space left on device'), ('closed_pipe', 'Broken pipe')])
    def test_a_failed_write_leaves_a_readable_file_and_the_workload_running(self, board, step, cause):
        assert f'{cause}; the command runs on untraced' in board[step].stderr
        assert re.search(r'^\d+$', board[step].stdout + board[step].stderr, re.MULTILINE)  # it ran to its end
        result = report(board, step)
        assert calls(result)['usual'] > 5000 and gap_causes(result) - {'cut-packet'} == {'incomplete-file'}

    def test_a_strobed_profile_is_a_sample_that_ranks_as_the_whole_does(self, board):
        assert 'it is a sample' in board['strobe'].check().stderr
        sample, whole = report(board, 'strobe'), report(board, 'whole')
        # Start-up is left out: it runs once, so the sample of so short a run may have all of it.
        assert hottest(sample, 'hot') == hottest(whole) and sample['instructions'] < whole['instructions'] / 2
        assert 'not-recorded' in gap_causes(sample)

    def test_reducing_gives_the_counts_of_the_whole_trace(self, board):
        step = board['reduce'].check()
        assert 'nothing was lost' in step.stderr and [path.name for path in step.folder.iterdir()] == ['profile.json']

        # The rest of the path depends on the clock.
        def of_hot_code(result):
            return [each for binary in result['binaries'] for each in binary['functions'] if 'hot' in each['name']]

        reduced = report(board, 'reduce', file='profile.json')
        assert reduced['complete'] and of_hot_code(reduced) == of_hot_code(report(board, 'whole')) != []

    def test_rotated_files_add_up_and_each_decodes_alone(self, board):
        files = sorted(board['rotate'].check().folder.glob('runs/*.data'))
        assert len(files) >= 3 and 'nothing was lost' in board['rotate'].stderr
        assert_exact(report(board, 'rotate', file='runs'), **leaves(30000), leaf=20000, other_leaf=20000)
        assert all(report(board, 'rotate', file=file)['complete'] for file in files)

    @only_if_long
    def test_reducing_ten_times_the_run_takes_no_more_memory(self, board):
        short, long = (int(board[f'memory_{times}'].check().stderr.split()[-1]) for times in (1, 10))
        print(f'\n--reduce took {short} KiB, and {long} KiB for ten times the run')
        assert long < 1.2 * short and calls(report(board, 'memory_10', file='profile.json'))['usual'] == 10_000_000

    @only_if_long
    def test_slowdowns(self, board):
        times = {name: int(re.search(r'^\d+$', (step := board[f'time_{name}'].check()).stdout + step.stderr, re.M)[0])
                 for name in MODES}
        print({name: round(time / times['untraced'], 2) for name, time in times.items()})
        assert times['strobe'] < times['lossless']
