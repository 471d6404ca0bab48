"""Recording on a board whose CPUs share an ETF and an ETR, with the kernel at EL1."""
import re
import stat
from pathlib import Path

import pytest

import following_exec
import generated_code
import long_runs
import rig_checks
from recordings import (DEVICES, LONG, UNTIL_RECORDING, as_user, assert_exact, assert_exact_runs, cpus_in, leaves,
                        only_if_long, repeatedly, report)
from rig import Machine
from support import ROOT, calls, cross_compile, cstrace, gap_causes, profile, run as run_on_host, tool

SMALL_ETR = 128 << 10
TWENTY_SINKS = 110_000
ARCHIVE = 'cstrace archive -o run.cstrace'


def killed_while(paused, recorder):
    """Kills the recorder and everything of its name at a moment when the workload is paused."""
    return f'''
        {recorder} record --lossless --sink etf0 -- act forever 100 &
        {UNTIL_RECORDING}; usleep 5000
        workload=$(pidof act); recorder=$(pidof cstrace | tr ' ' '\\n' | sort -n | head -n 1)
        until kill -STOP $recorder; usleep 300; {paused}; do kill -CONT $recorder; usleep 130; done
        pkill -KILL cstrace
        for i in $(seq 100); do pidof trace-guardian >/dev/null || break; usleep 5000; done
        {paused} && echo still paused
        ls /sys/fs/cgroup | grep cstrace
        cat /proc/$workload/cgroup; pidof trace-guardian; kill -KILL $workload'''


# Ctrl-Z at many phases of the recorder's cycle of pauses. Each time that it stops, this prints the freezer's state.
SUSPENDED = f'''
    launch group cstrace record --lossless --sink etf0 -- act forever 0 &
    {UNTIL_RECORDING}
    for i in $(seq 5); do
        usleep $((200 + 17 * i)); kill -TSTP $!
        until grep -q "^State:.T" /proc/$!/status; do usleep 100; done
        cat /sys/fs/cgroup/cstrace-*/cgroup.freeze; kill -CONT $!
    done
    pkill act; wait; rm perf.data'''

# A process in a PID namespace keeps CPU 1 busy as tracing starts there.
BESIDE_A_CONTAINER = '''
    taskset 2 unshare -p -f act forever 0 & usleep 3000
    taskset 1 cstrace record -a -C 1 --duration 0.001; pkill -KILL act; wait'''

SCHEDSTATS = '/proc/sys/kernel/sched_schedstats'  # behind a static key
PATCHED_MEANWHILE = f'cstrace record --kernel -- sh -c "echo 1 > {SCHEDSTATS}"; echo 0 > {SCHEDSTATS}'


@pytest.fixture(scope='module')
def juno(boot, tmp_path_factory):
    folder, programs = tmp_path_factory.mktemp('dynamic'), Path(__file__).parent / 'programs'
    builds = {'dynamic': [programs / 'act.c'], 'dynamic_rare': [programs / 'rare.c'],
              'clock': [ROOT / 'tests/e2e/programs/clock.c'], 'jit': ['-static', ROOT / 'samples/jit.c'],
              'starter': ['-static', ROOT / 'tests/e2e/programs/starter.c']}
    return boot(Machine('juno'), {
        'doctor': 'cstrace doctor --format json',
        'etr': 'cstrace record --sink etr0 -- workload 1000 && perf script --itrace=b -F ip,sym,addr',
        'lossless': f'echo {SMALL_ETR} > {DEVICES}/tmc_etr0/buffer_size\n'
                    + repeatedly(f'--lossless --buffer {SMALL_ETR}', TWENTY_SINKS),
        'lossy': f'cstrace record --buffer {SMALL_ETR} -- threads {TWENTY_SINKS}\n'
                 f'echo 0x100000 > {DEVICES}/tmc_etr0/buffer_size',
        'sleepy': 'cstrace record --lossless --sink etf0 -C 0-3 -- threads 10000 500',
        'unprivileged': as_user('cstrace record --lossless --sink etf0 -- threads 20000'),
        'no_leader': as_user('cstrace record --lossless --sink etf0 -- act leaderless 100000'),
        'idle': 'cstrace record --lossless -- act idle 20',
        'children': 'cstrace record --lossless -- sh -c "act fork 300; dynamic clock 100"',
        'kernel': f'cstrace record --kernel -- act kernel 100 && {ARCHIVE}',
        'static_key': 'sleep 1.1; cstrace record --kernel -a -C 1 --buffer 16M -- '
                      'taskset 2 sh -c "sleep 1.2; act getppid 10"',
        **({'patched': PATCHED_MEANWHILE} if LONG else {}),
        'suspended': SUSPENDED,
        'container': BESIDE_A_CONTAINER,
        'attach': f'act churn 1000 & usleep 5000; cstrace record --lossless -p $! &\n{UNTIL_RECORDING}; > go; wait',
        'attach_plainly': 'taskset -c 2 act churn 1000 & usleep 5000\n'
                          'cstrace record -p $! -- sh -c "> go; usleep 9000"',
        'attach_unprivileged': as_user('taskset -c 2 act churn 1000 & usleep 5000; '
                                       'cstrace record -p $! -- sh -c "> go; usleep 9000"'),
        'filter': 'cstrace record --filter leaf1 -C 1 -- threads 500 &&'
                  'cstrace record -o file.data --filter /rig/dynamic -- dynamic clock 100',
        'everything': 'cstrace record -a -- sh -c "workload 300 & act fork 200; wait"',
        'crash': 'cstrace record --snapshot --buffer 64K -- act crash 100000',
        'on_request': f'cstrace record --snapshot --buffer 64K -- act forever 500 &\n{UNTIL_RECORDING}\n'
                      'kill -USR2 $!; usleep 10000; cp perf.data early.data; kill -INT $!; wait $!',
        'duration': 'cstrace record --duration 0.01 -- act forever 1000 && ! pidof act',
        'timestamps': 'cstrace record --timestamps --cycles -- workload 1000',
        'archive': f'cstrace record -- clock && {ARCHIVE}',
        'archive_of_perf': f'perf record -q -N --no-bpf-event -e cs_etm//u -- clock && {ARCHIVE}',
        'killed_frozen': killed_while('grep -qs 1 /sys/fs/cgroup/cstrace-*/cgroup.freeze', 'cstrace'),
        'killed_stopped': 'echo 2 > /proc/sys/kernel/perf_event_paranoid\n' + killed_while(
            'grep -q "^State:.T" /proc/$workload/status', """su user -c 'exec /rig/cstrace "$@"' -- sh"""),
        'old_file': 'cstrace record -- workload 7; echo text > script; chmod +x script\n'
                    'cstrace record -- ./script; cstrace record --lossless -- ./script; ls\n'
                    'cstrace record -- sh -c "exit 3"',
        'coverage': 'cstrace coverage --sink etf0 --require-complete --format json -- workload 100000',
        **long_runs.STEPS,
        **long_runs.amid_busy_threads('1M'),
        **long_runs.OTHER_STEPS,
        **rig_checks.STEPS,
        **generated_code.STEPS,
        **following_exec.STEPS,
    }, files={name: cross_compile(folder / name, '-O1', *arguments) for name, arguments in builds.items()})


@pytest.fixture
def board(juno):
    return juno


class TestRig(rig_checks.Rig):
    pass


class TestGeneratedCode(generated_code.GeneratedCode):
    pass


class TestFollowingExec(following_exec.FollowingExec):
    pass


class TestLongRuns(long_runs.LongRuns):
    @pytest.mark.parametrize('step, function', [('trigger_in_library', 'getppid'), ('trigger_in_child', 'rare')])
    def test_a_trigger_is_found_beyond_the_command(self, board, step, function):
        assert long_runs.occasions(board[step].check()) == [f'thread N called {function}']
        long_runs.assert_has_the_way_to(function, report(board, step))

    def test_a_call_that_ends_in_a_tail_call_is_timed_whole(self, board):
        long_runs.assert_caught_the_slow_call(board, 'tail', 'forward')

    def test_a_full_disk_leaves_a_command_running_beside_the_whole_machine(self, board):
        assert board['machine_disk_full'].check(125).stdout.strip().isdigit()


def test_coverage_of_a_command_loses_nothing_though_the_sink_is_small(juno):
    result = juno['coverage'].json()
    assert (result['complete'], result['emulated']) == (True, False)
    [file] = result['files']
    assert {function['name']: function['calls'] for function in file['functions']} == {'leaf': 100000, 'main': 1}
    counts = [(branch['taken'], branch['not_taken']) for line in file['lines'] for branch in line['branches']]
    assert (100000, 1) in counts  # `i < calls`, whose copies before and in the loop are one decision


def test_doctor_finds_nothing_wrong(juno):
    checks = {check['name']: check for check in juno['doctor'].json()['checks']}
    assert {check['verdict'] for name, check in checks.items() if name != 'pmu'} == {'ok'}
    assert 'EL1' in checks['vhe']['finding']


def test_every_call_is_counted_by_us_and_by_both_perfs(juno):
    step = juno['etr'].check()
    assert 'nothing was lost' in step.stderr and 'etr flush' in step.hardware_log
    assert_exact(report(juno, 'etr'), leaf=1000)
    on_host = run_on_host(tool('perf'), 'script', '-i', step.folder / 'perf.data', '--symfs', juno.root, '--itrace=b',
                          '-F', 'ip,sym,addr')
    for branches in (step.stdout, on_host.stdout):
        assert sum(line.endswith(' leaf') for line in branches.splitlines()) == 1000


def test_only_the_owner_can_read_a_recording(juno):
    assert stat.S_IMODE((juno['etr'].folder / 'perf.data').stat().st_mode) == 0o600


def test_lossless_is_exact_time_after_time(juno):
    assert_exact_runs(juno, 'lossless', TWENTY_SINKS, SMALL_ETR)
    assert len(cpus_in(report(juno, 'lossless', file='1.data'))) >= 3


def test_plain_recording_of_the_same_program_admits_its_loss(juno):
    assert 'trace was lost' in juno['lossy'].stderr and '--lossless' in juno['lossy'].stderr
    assert not report(juno, 'lossy')['complete']


def test_lossless_holds_for_threads_that_sleep_often(juno):
    assert_exact(report(juno, 'sleepy'), **leaves(10000))


def test_lossless_without_privilege_uses_one_cpu_for_the_sink(juno):
    assert 'keeping the workload on CPU 0' in juno['unprivileged'].check().stderr
    result = report(juno, 'unprivileged')
    assert_exact(result, **leaves(20000))
    assert cpus_in(result) == {0}


def test_a_process_whose_first_thread_has_ended_is_not_left_stopped(juno):
    juno['no_leader'].check()
    assert_exact(report(juno, 'no_leader'), leaf=100000)


def test_an_idle_workload_is_seldom_paused(juno):
    assert int(juno['idle'].check().stdout) < 10


def test_children_are_followed_across_exec_and_into_the_vdso(juno):
    assert_exact(report(juno, 'children'), leaf=300, other_leaf=300, __kernel_clock_gettime=100)


def test_a_cpu_wide_recording_shows_only_the_workload_unless_asked(juno):
    def binaries(*options):
        return {binary['path'] for binary in report(juno, 'lossless', *options, file='1.data')['binaries']}

    assert binaries() == {'/rig/threads'}
    assert '/rig/cstrace' in binaries('--all-processes')


def test_kernel_at_el1(juno):
    result = report(juno, 'kernel')
    assert_exact(result, getppid=100, __arm64_sys_getppid=100)
    assert '[coresight_etm4x]' in {binary['path'] for binary in result['binaries']}


def test_with_kpti_the_kernels_frames_lie_under_their_caller(juno):
    stacks = cstrace('profile', '--format', 'folded', '--symfs', juno.root, juno['kernel'].folder / 'perf.data').stdout
    assert 'tramp_vectors' in stacks
    system_calls = [line for line in stacks.splitlines() if '__arm64_sys_getppid' in line]
    assert system_calls and all(';main;getppid;' in line for line in system_calls)
    assert re.search(r';main;(touch_pages;)?one_fault;.*;do_page_fault;', stacks)


def test_the_kernels_text_stays_as_it_was_saved(juno):
    assert 'patched' not in juno['static_key'].check().stderr
    result = report(juno, 'static_key')
    assert 'wrong-code' not in gap_causes(result) and calls(result)['__arm64_sys_getppid'] >= 10


@only_if_long
def test_a_kernel_that_patches_itself_meanwhile_is_not_called_complete(juno):
    assert 'patched its own code' in juno['patched'].stderr
    assert 'wrong-code' in gap_causes(report(juno, 'patched'))


def test_ctrl_z_never_leaves_the_workload_paused(juno):
    assert juno['suspended'].check().stdout.split() == ['0'] * 5


def test_thread_ids_are_traced_whoever_runs_as_tracing_starts(juno):
    assert set(re.findall(r'etm1 on .*configr=(\w+)', juno['container'].hardware_log)) == {'0x40'}
    assert calls(report(juno, 'container'))['leaf'] > 1000


@pytest.mark.parametrize('step', ['attach', 'attach_plainly', 'attach_unprivileged'])
def test_attaching_misses_no_thread(juno, step):
    juno[step].check()
    assert_exact(report(juno, step), leaf=4000)


def test_a_filter_keeps_one_function_and_not_its_neighbours(juno):
    result = report(juno, 'filter')
    assert_exact(result, leaf1=1000)
    assert list(calls(result)) == ['leaf1']


def test_a_filter_keeps_one_binary(juno):
    result = report(juno, 'filter', file='file.data')
    assert_exact(result, **{'main': 1, 'clock_gettime@plt': 100})
    assert [binary['path'] for binary in result['binaries']] == ['/rig/dynamic']


def test_system_wide(juno):
    result = report(juno, 'everything')
    leaf = {binary['path']: function['calls'] for binary in result['binaries'] for function in binary['functions']
            if function['name'] == 'leaf'}
    assert leaf == {'/rig/workload': 300, '/rig/act': 200}
    assert '/rig/cstrace' in {binary['path'] for binary in result['binaries']}


def test_a_snapshot_shows_the_way_to_a_crash(juno):
    step = juno['crash'].check(128 + 11)
    listing = cstrace('decode', '--last', 200, '--symfs', juno.root, step.folder / 'perf.data').stdout
    assert listing.rindex(' leaf') < listing.index('last_words') < listing.rindex('doomed')
    assert 'data fault' in listing.splitlines()[-1]
    result = report(juno, 'crash')
    assert 1000 < calls(result)['leaf'] < 100000 and 'wrapped' in gap_causes(result)


def test_a_snapshot_is_saved_on_sigusr2(juno):
    assert 'saved a snapshot' in juno['on_request'].stderr
    early = calls(report(juno, 'on_request', file='early.data'))['leaf']
    assert 1000 <= early < calls(report(juno, 'on_request'))['leaf']


def test_duration_ends_the_recording_and_the_command(juno):
    juno['duration'].check()
    assert 5000 <= calls(report(juno, 'duration'))['leaf'] <= 11000


def test_timestamps_and_cycles_reach_the_trace_unit(juno):
    assert_exact(report(juno, 'timestamps'), leaf=1000)
    assert 'configr=0x850' in juno['timestamps'].hardware_log


@pytest.mark.parametrize('step', ['archive', 'archive_of_perf'])
def test_an_archive_made_on_the_board_decodes_here_with_no_other_option(juno, step):
    archive = juno[step].check().folder / 'run.cstrace'
    result = profile(archive, '--require-complete')
    assert [calls(result)[name] for name in ('tick', 'getppid', '__kernel_clock_gettime')] == [50, 50, 50]
    listing = cstrace('decode', '--source', '--function', 'tick', archive).stdout
    assert 'clock_gettime(CLOCK_MONOTONIC, &now);' in listing


def test_the_kernels_text_travels_in_an_archive(juno):
    assert calls(profile(juno['kernel'].check().folder / 'run.cstrace'))['__arm64_sys_getppid'] == 100


@pytest.mark.parametrize('step', ['killed_frozen', 'killed_stopped'])
def test_a_killed_recorder_leaves_the_workload_running_and_a_readable_file(juno, step):
    assert juno[step].check().stdout == '0::/\n'
    result = report(juno, step)
    assert calls(result)['leaf'] >= 1000 and 'incomplete-file' in gap_causes(result)


def test_a_failed_start_leaves_the_last_recording_alone(juno):
    step = juno['old_file'].check(3)
    assert step.stderr.count('neither a program for this machine') == 2
    assert step.stdout.split() == ['perf.data', 'script']
    assert_exact(report(juno, 'old_file', file='perf.data.old'), leaf=7)
