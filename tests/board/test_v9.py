"""Recording through an ETE and a TRBE, with and without Linux's workarounds for the Neoverse N2.

With CSTRACE_LONG=1 the trace is over 20 times the rings, and not twice, and perf is given the same work.
"""
import re

import pytest

import long_runs
from recordings import LONG, UNTIL_RECORDING, as_user, assert_exact, cpus_in, only_if_long, report
from rig import NEOVERSE_N2, Machine
from support import calls, cstrace, gap_causes

RING = 256 << 10
LAPS = 20 if LONG else 2
CALLS = LAPS * RING * 3 // 11  # by each of four threads, at about four bytes each
LOSSLESS = f'cstrace record --lossless --buffer {RING}'
TARGETS = {
    'command': f'{LOSSLESS} -- four {CALLS}',
    'process': f'> wait; four {CALLS} & usleep 3000; {LOSSLESS} -p $! & {UNTIL_RECORDING}; rm wait; wait',
    'machine': f'{LOSSLESS} -a -- four {CALLS}',
}
LATENCY = 'od -An -td4 -N4 /dev/cpu_dma_latency'

# The recorder is stopped until the ring has filled. What it then records shows whether tracing started again.
FULL_RING = f'''
    > wait; cstrace record --buffer 64K -C 1 -- act two_halves 100000 & {UNTIL_RECORDING}
    kill -STOP $!; rm wait; await half $!
    kill -CONT $!; usleep 5000; > go; wait'''


def each_leaf(count):
    return {f'leaf{thread}': count for thread in range(4)}


@pytest.fixture(scope='module', params=['plain', 'n2'])
def v9(request, boot):
    steps = {
        **{name: script for name, script in TARGETS.items() if name == 'command' or LONG or request.param == 'plain'},
        'sleepy': f'{LOSSLESS} -- four 4000 100',
        'full_ring': FULL_RING,
        'crash': 'cstrace record --snapshot --buffer 64K -- sh -c "act hop 100; exec taskset 1 act crash 100000"',
    }
    if request.param == 'plain':
        steps |= {
            'doctor': 'cstrace doctor --format json --bundle report',
            'unprivileged': as_user(f'{LOSSLESS} -- four 50000'),
            'unpaused': f'> wait; four 20000 & cstrace record --lossless -a & {UNTIL_RECORDING}\n'
                        f'{LATENCY}; rm wait; while pidof four >/dev/null; do usleep 2000; done\n'
                        f'kill -INT $!; wait; {LATENCY}',
            'dump': 'cstrace dump -o out',
            **long_runs.STEPS,
            **long_runs.amid_busy_threads('64K'),
        }
    if request.param == 'plain' and LONG:
        steps |= {'untraced': f'four {CALLS}',
                  'usual_buffer': f'cstrace record --lossless -- four {CALLS}',
                  'kernel': f'{LOSSLESS} --kernel -- act getppid 5000',
                  'perf': f'perf record -q -N -B --no-bpf-event -e cs_etm//u -m,{RING >> 12} -- four {CALLS}'}
    return boot(Machine('v9', cpu=NEOVERSE_N2 if request.param == 'n2' else None), steps)


once = pytest.mark.parametrize('v9', ['plain'], indirect=True, scope='module')


@once
class TestLongRuns(long_runs.LongRuns):
    @pytest.fixture
    def board(self, v9):
        return v9


def test_the_driver_applies_its_workarounds_only_to_the_n2(v9, request):
    starts = {int(start, 16) for start in re.findall(r'pointer=\+(\w+)', v9['sleepy'].hardware_log)}
    assert (starts == {256}) == (request.node.callspec.params['v9'] == 'n2')


def assert_every_call_is_kept(v9, target):
    size = re.search(r'([\d.]+) MiB of trace .* nothing was lost', v9[target].check().stderr)
    assert size and float(size[1]) * 2**20 > LAPS * 4 * RING, v9[target].stderr
    result = report(v9, target)
    assert_exact(result, **each_leaf(CALLS))
    assert len(cpus_in(result)) >= 3


def test_lossless_keeps_every_call_of_a_command(v9):
    assert_every_call_is_kept(v9, 'command')


@pytest.mark.parametrize('v9', ['plain', 'n2'] if LONG else ['plain'], indirect=True, scope='module')
@pytest.mark.parametrize('target', ['process', 'machine'])
def test_lossless_keeps_every_call_of_other_targets(v9, target):
    assert_every_call_is_kept(v9, target)


def test_the_trace_that_fills_a_rings_end_is_not_kept(v9):
    assert {binary['path'] for binary in report(v9, 'command', '--all-processes')['binaries']} <= {
        '/rig/four', '[vdso]'}


def test_lossless_holds_for_threads_that_sleep_often(v9):
    assert_exact(report(v9, 'sleepy'), **each_leaf(4000))


def test_a_plain_recording_goes_on_after_a_full_ring(v9):
    assert 'trace was lost' in v9['full_ring'].check().stderr
    result = report(v9, 'full_ring')
    assert calls(result)['leaf'] < 50000 and calls(result)['other_leaf'] > 2000
    assert {'wrapped'} <= gap_causes(result) <= {'wrapped', 'unsynchronised', 'cut-packet'}


def test_a_snapshot_keeps_the_latest_trace(v9):
    step = v9['crash'].check(128 + 11)
    listing = cstrace('decode', '--last', 200, '--symfs', v9.root, step.folder / 'perf.data').stdout
    assert listing.rindex(' leaf') < listing.index('last_words') < listing.rindex('doomed')
    assert 5000 < calls(report(v9, 'crash'))['leaf'] < 100000


@once
def test_doctor_finds_nothing_wrong_and_traces_its_known_program(v9):
    step = v9['doctor']
    assert {check['verdict'] for check in step.json()['checks'] if check['name'] != 'pmu'} == {'ok'}
    assert "4,004 of the known program's 4,004 instructions, and 0 gaps" in step.stderr
    bundle = step.folder / 'report'
    assert 'CPU 3 -> trbe3' in (bundle / 'record.txt').read_text()
    assert 'ETE' in (bundle / 'kernel.log').read_text().upper()
    result = report(v9, 'doctor', '--symfs', bundle, file='report/perf.data')
    assert result['instructions'] == 1 + 4 * 1000 + 3


@once
def test_lossless_without_privilege_keeps_one_cpu_for_itself(v9):
    assert 'keeping the workload on CPUs 0-2' in v9['unprivileged'].check().stderr
    assert_exact(report(v9, 'unprivileged'), **each_leaf(50000))


@once
def test_the_whole_machine_is_traced_with_nothing_paused_and_no_cpu_powering_down(v9):
    assert_exact(report(v9, 'unpaused'), **each_leaf(20000))
    during, _, after = map(int, v9['unpaused'].stdout.split())
    assert during == 0 < after


@only_if_long
@once
def test_lossless_kernel_trace(v9):
    assert_exact(report(v9, 'kernel'), __arm64_sys_getppid=5000)


@once
def test_a_trbe_cannot_be_dumped(v9):
    assert 'cstrace record' in v9['dump'].check(2).stderr


@only_if_long
@once
def test_perf_loses_calls_on_the_same_work(v9):
    kept = sum(calls(report(v9, 'perf')).get(name, 0) for name in each_leaf(0)) / (4 * CALLS)
    assert kept < 1
    assert_exact(report(v9, 'usual_buffer'), **each_leaf(CALLS))
    print(f'\nperf keeps {kept:.1%} of the calls')
    for step in ('perf', 'command', 'usual_buffer'):
        print(f'{step}: {int(v9[step].stdout) / int(v9["untraced"].stdout):.2f} times as long as untraced')
