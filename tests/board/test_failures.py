"""Each way in which the drivers fail, with or without an errno, is prevented or given its real cause."""
import re

import pytest

from recordings import DEVICES, as_user, assert_exact, cpus_in, report
from rig import Machine
from support import gap_causes

CLAIM_TAGS, AUTHENTICATION_STATUS = 0xfa4, 0xfb8
DOCTOR = 'cstrace doctor --format json'
RECORD = 'cstrace record -C 0'
PARANOID = '/proc/sys/kernel/perf_event_paranoid'
UNCHANGED = 'cstrace record -- workload'


def load(*drivers):
    return ''.join(f'insmod /modules/{driver}.ko\n' for driver in drivers)


def beside(other, command):
    """Runs `command` while another recording is under way."""
    return (f'{other} -o other.data -- act forever 2000 & other=$!\n'
            f'await other.data $other || exit 99\n'
            f'{command}; status=$?; kill $other; wait; exit $status')


@pytest.fixture(scope='module')
def board(boot):
    """Its kernel is at EL2, and its ETMs cannot trace thread IDs there. CPU 1's is claimed, and CPU 2's is locked."""
    machine = Machine('juno', cpu='neoverse-n1', drivers=(),
                      pokes={'etm1': {CLAIM_TAGS: 1}, 'etm2': {AUTHENTICATION_STATUS: 0x88}})
    online = '/sys/devices/system/cpu/cpu3/online'
    return boot(machine, {
        'no_driver': f'{DOCTOR}; {UNCHANGED}',
        'no_funnel': load('configfs', 'coresight', 'coresight-etm4x', 'coresight-tmc', 'coresight-replicator',
                          'coresight-tpiu') + f'{DOCTOR}; {UNCHANGED}',
        'doctor': load('coresight-funnel') + f'usleep 100000; {DOCTOR}',
        'claimed': UNCHANGED,
        'locked': 'cstrace record -C 2 -- workload',
        'no_thread_ids': 'cstrace record -C 0,3 -- workload 1000',
        'unknown_sink': f'{RECORD} --sink etr1 -- workload',
        'tpiu': f'{RECORD} --sink tpiu0 -- workload',
        'absent': 'cstrace record -C 9 -- workload',
        'offline': f'echo 0 > {online}; cstrace record -C 3 -- workload; {RECORD} -- workload 1000; echo 1 > {online}',
        'odd_buffer': f'{RECORD} --buffer 40000 -- workload 100',
        'huge_buffer': f'{RECORD} --buffer 4G -- workload',
        'paranoid': as_user(f'{DOCTOR}; {RECORD} -- workload', paranoid=3),
        'perfmon': f'echo 3 > {PARANOID}; launch perfmon {RECORD} -- workload',
        'perfmon_enough': f'echo 2 > {PARANOID}; launch perfmon {RECORD} -a --buffer 64K -- taskset 1 workload',
        'powerless_root': f'launch powerless {RECORD} -a -- workload',
        'overlay': load('overlay') + 'mkdir upper work top; mount -t overlay -o lowerdir=/rig,upperdir=upper,'
                   f'workdir=work none top; {RECORD} --filter leaf -- top/workload; umount top; rm -r work',
        'lossless_machine': 'cstrace record --lossless -a -- workload',
        'paranoid_kernel': as_user(f'{RECORD} --kernel -- workload'),
        'paranoid_wide': as_user(f'{RECORD} -a -- workload', paranoid=1),
        'hidden_kernel': as_user(f'{RECORD} --kernel -- workload', paranoid=1),
        'foreign_process': as_user(f'{RECORD} -p 1'),
        'locked_memory': as_user(f'{RECORD} --buffer 64M -- workload'),
        'little_memory': as_user(f'ulimit -l 0; {RECORD} -- workload 1000'),
        'missing_filter': f'{RECORD} --filter /missing -- workload',
        'wide_filter': f'{RECORD} -a --filter /rig/workload -- workload',
        'five_filters': f'{RECORD} --filter leaf --filter free --filter exit --filter getenv --filter abort workload',
        'unused_filter': f'{RECORD} --filter /rig/act -- workload',
        'other_wide': beside('cstrace record -a -C 3', f'{DOCTOR}; {RECORD} -- workload'),
        'other_sink': beside('cstrace record -a -C 3', f'{RECORD} -a --sink etf0 -- workload'),
        'other_task': beside('cstrace record -C 3', f'{RECORD} -a -- workload'),
        'sysfs_session': f'echo 1 > {DEVICES}/tmc_etr0/enable_sink; echo 1 > {DEVICES}/etm3/enable_source\n'
                         f'{DOCTOR}; {RECORD} -- workload; status=$?\n'
                         f'echo 0 > {DEVICES}/etm3/enable_source; echo 0 > {DEVICES}/tmc_etr0/enable_sink\n'
                         'exit $status',
        'namespace': f"unshare -p -f -m sh -c 'mount -t proc proc /proc; {DOCTOR}; {RECORD} -- workload 1000'",
    })


@pytest.mark.parametrize('step, words', [
    ('no_driver', ['modprobe', 'coresight-etm4x']),
    ('no_funnel', ['path to a sink ends', 'modprobe -a coresight-funnel']),
    ('claimed', ['CPU 1', 'external debugger', '-C 0,3']),
    ('locked', ['CPU 2', 'firmware forbids']),
    ('unknown_sink', ['no sink etr1', 'tmc_etf0, tmc_etr0']),
    ('tpiu', ['off the chip']),
    ('absent', ['CPU 9', '0-3']),
    ('huge_buffer', ['not enough memory', '--buffer']),
    ('paranoid', ['perf_event_paranoid is 3', 'perf_event_paranoid=2']),
    ('perfmon', ['perf_event_paranoid is 3', 'CAP_SYS_ADMIN', 'CAP_PERFMON is not enough']),
    ('powerless_root', ['every process needs 0', 'CAP_PERFMON']),
    ('lossless_machine', ['cannot be the whole machine']),
    ('paranoid_kernel', ['--kernel needs 1']),
    ('paranoid_wide', ['every process needs 0']),
    ('hidden_kernel', ['--kernel', 'root']),
    ('foreign_process', ["process 1 is another user's"]),
    ('locked_memory', ['locked memory', 'ulimit -l']),
    ('missing_filter', ['/missing', 'no such file']),
    ('wide_filter', ['only within one workload']),
    ('five_filters', ['5 address ranges', 'only 4']),
    ('other_wide', ['cstrace (pid', 'already tracing']),
    ('other_sink', ['cstrace (pid', 'already tracing']),
    ('other_task', ['cstrace (pid', 'already tracing']),
    ('sysfs_session', ['sysfs session', 'etm3/enable_source']),
])
def test_record_gives_the_real_cause(board, step, words):
    failed = board[step].check(125)
    assert [word for word in words if word not in failed.stderr] == [], failed.stderr
    assert not list(failed.folder.glob('perf.data*'))


@pytest.mark.parametrize('step, name, verdict', [
    ('no_driver', 'driver', 'failure'),
    ('no_funnel', 'path', 'failure'),
    ('doctor', 'path', 'ok'),
    ('doctor', 'authentication', 'warning'),
    ('doctor', 'vhe', 'warning'),
    ('doctor', 'trial', 'failure'),
    ('paranoid', 'permission', 'failure'),
    ('other_wide', 'sink-busy', 'warning'),
    ('sysfs_session', 'sink-busy', 'failure'),
    ('namespace', 'container', 'warning'),
])
def test_doctor(board, step, name, verdict):
    checks = {check['name']: check for check in board[step].json(board[step].status)['checks']}
    assert checks[name]['verdict'] == verdict
    assert (checks[name]['fix'] is None) == (verdict == 'ok')


@pytest.mark.parametrize('step, note', [
    ('no_thread_ids', 'cannot trace the thread IDs of a kernel at EL2'),
    ('namespace', 'PID namespace'),
    ('offline', 'CPU 3 is offline'),
    ('little_memory', 'nothing was lost'),
])
def test_recording_goes_on_where_it_can(board, step, note):
    assert note in board[step].check().stderr
    result = report(board, step)
    assert_exact(result, leaf=1000)
    assert cpus_in(result) <= {0, 3}


def test_a_buffer_size_is_rounded_up(board):
    assert gap_causes(report(board, 'odd_buffer')) == set()


def test_an_empty_recording_says_why(board):
    assert 'None of the code that --filter names ran' in board['unused_filter'].check().stderr


def test_root_is_never_told_to_become_root(board):
    assert not re.search(r'root|sudo', board['perfmon'].stderr + board['powerless_root'].stderr)


def test_cap_perfmon_is_enough_below_debians_level(board):
    assert 'written to perf.data' in board['perfmon_enough'].check().stderr


def test_a_filter_on_overlayfs_comes_with_a_warning(board):
    assert 'top/workload is on overlayfs' in board['overlay'].stderr
