"""`--emulate` on commands that start other programs: test runners, scripts, and every form of exec."""
import contextlib
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from suite_support import PROGRAMS, build_programs, lines_run, script, total_calls, wait_until
from support import CSTRACE, ROOT, cross_compile, cstrace, gap_causes, profile, run, tool


@pytest.fixture(scope='module')
def programs(tmp_path_factory):
    return build_programs(tmp_path_factory.mktemp('starters'))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def record(*command, **options):
    return cstrace('record', '--emulate', '--', *command, **options)


def shell(line, *arguments, **options):
    return record('sh', '-c', line, *arguments, **options)


def exact_calls(function='work'):
    return total_calls(profile('--require-complete'))[function]


def test_ctest_gives_the_lines_that_gcov_gives():
    for folder, flags in ('plain', '-g'), ('gcov', '--coverage'):
        run(tool('cmake'), '-S', ROOT / 'samples/suite', '-B', folder, '-DCMAKE_SYSTEM_NAME=Linux',
            '-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc', f'-DCMAKE_C_FLAGS={flags}')
        run('cmake', '--build', folder)
    ours = cstrace('coverage', '--emulate', '--require-complete', '--root', ROOT, '--format', 'lcov', '--',
                   'ctest', '--test-dir', 'plain', '-j8')
    assert '100% tests passed' in ours.stderr

    record('ctest', '--test-dir', 'gcov')  # only as a way to run them: the counts are gcov's own
    reports = run(tool('aarch64-linux-gnu-gcov'), '--json-format', '--stdout', *Path('gcov').rglob('*.gcda')).stdout
    files = [file for line in reports.splitlines() for file in json.loads(line)['files']]
    assert len(files) == 3
    for file in files:
        known = {line['line_number'] for line in file['lines']}
        ran = {line['line_number'] for line in file['lines'] if line['count']}
        assert lines_run(ours.stdout)[Path(file['file']).name] & known == ran


@pytest.mark.parametrize('starter, how', [
    *((starter, how) for starter in ('host', 'guest') for how in ('execv', 'fexecve', 'spawn', 'thread')),
    ('host', 'execveat'), ('host', 'too-long')])
def test_each_form_of_exec_is_followed_and_keeps_its_arguments(programs, starter, how):
    assert record(getattr(programs, starter), how, programs.started).stdout == 'its name|a b|\n'
    report = profile('--verify')
    assert total_calls(report)['work'] == 3
    assert report['complete'] or (starter, how) == ('guest', 'thread')  # exec may kill its first thread on the run


def test_a_program_with_no_path_runs(programs):
    assert record(programs.host, 'memfd', programs.started).stdout == 'its name|a b|\n'
    report = profile()
    assert total_calls(report)['work'] == 3 or not report['complete']


def test_system_goes_through_the_hosts_shell(programs):
    assert record(programs.guest, 'system', f'{programs.started} one | tr o O').stdout.endswith('|One\n')
    assert (exact_calls(), exact_calls('before_exec')) == (3, 1)


def test_fifty_thousand_arguments_from_a_small_stack(programs):
    assert record(programs.host, 'many', programs.started).stdout == '|'.join('x' * 50_000) + '\n'


def test_a_runner_that_uses_vfork_does_not_grow(programs):
    record(programs.host, 'repeatedly', programs.started)
    assert exact_calls() == 18


def test_code_before_an_exec_belongs_to_the_old_program(programs):
    record(programs.guest, 'execv', programs.started)
    threads = profile()['threads']
    assert sorted(thread['comm'] for thread in threads) == ['guest_starter', 'started']
    assert len({thread['pid'] for thread in threads}) == 1
    stacks = [line.split(' ')[0].split(';') for line in cstrace('profile', '--format', 'folded').stdout.splitlines()]
    assert {(stack[0], stack[-1]) for stack in stacks if stack[-1] in ('before_exec', 'work')} == {
        ('guest_starter', 'before_exec'), ('started', 'work')}


@pytest.mark.parametrize('by_shell', [False, True])
def test_scripts_get_the_arguments_that_linux_would_give(programs, by_shell):
    script('inner', f'#! {programs.started}\t-x  -y \nignored\n')
    script('outer', '#!./inner\n')
    done = shell('./outer z; true') if by_shell else record('./outer', 'z')
    assert done.stdout == f'{programs.started}|-x  -y|./inner|./outer|z\n'
    assert exact_calls() == 3


def test_a_suites_own_qemu_is_traced(programs):
    shell('qemu-aarch64 -L /usr/aarch64-linux-gnu "$0"; qemu-aarch64 -version', programs.started)
    assert exact_calls() == 3


def test_a_copy_of_qemu_under_another_name_is_traced(programs):
    shutil.copy(tool('qemu-aarch64'), 'emulator')
    shell('for run in 1 2; do ./emulator -L /usr/aarch64-linux-gnu "$0"; done', programs.started)
    assert exact_calls() == 6


def test_a_preloaded_library_is_the_guests_alone(programs):
    library = cross_compile(Path('preloaded.so').absolute(), '-shared', '-fPIC', PROGRAMS / 'started.c')
    assert shell('LD_PRELOAD=$1 "$0" 2>&1', programs.started, library).stdout == f'{programs.started}\n'
    assert str(library) in [binary['path'] for binary in profile()['binaries']]


@pytest.mark.parametrize('build_id', ['sha1', 'none'])
def test_binaries_that_are_replaced_or_deleted_are_decoded_as_they_were(build_id):
    for work in (10, 200):
        cross_compile(f'build{work}', f'-DWORK={work}', f'-Wl,--build-id={build_id}', PROGRAMS / 'started.c')
    shell('for n in 10 200; do cp build$n test; rm build$n; ./test; done; rm test')
    assert os.listdir() == ['perf.data']
    assert exact_calls() == 210
    assert 'FNDA:210,work' in cstrace('coverage', '--root', ROOT, '--format', 'lcov').stdout


def test_statuses_pass_through_and_a_crash_is_exact(programs):
    done = shell('ulimit -c 0; "$0" fail; echo $?; "$0" crash; echo $?; exit 5', programs.started, status=5)
    assert done.stdout.splitlines()[1::2] == ['7', '139']
    assert exact_calls() == 6
    shell('"$0"; kill -USR1 $$', programs.started, status=128 + signal.SIGUSR1)


def test_a_test_that_is_killed_keeps_what_it_recorded(programs):
    shell('mkfifo out; "$0" hang >out & read line <out; kill -KILL $!; wait', programs.started)
    assert total_calls(profile())['work'] == 3


def test_a_stopped_command_stays_stopped_until_it_is_continued(programs):
    recorder = subprocess.Popen([CSTRACE, 'record', '--emulate', '--', 'sh', '-c', 'echo $$; kill -STOP $$; "$0"',
                                 programs.started], stdout=subprocess.PIPE, text=True)
    pid = int(recorder.stdout.readline())
    with pytest.raises(subprocess.TimeoutExpired):
        recorder.wait(0.5)
    assert not Path('perf.data').exists()

    def continue_until_it_ends():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)
        return recorder.poll() is not None
    wait_until(continue_until_it_ends)
    assert (recorder.returncode, exact_calls()) == (0, 3)


def test_a_daemon_does_not_hold_up_the_recording_and_can_still_exec(programs):
    os.mkfifo('go')
    done = shell('"$0"; (read line <go; "$0" late >partial; mv partial late) >/dev/null 2>&1 &', programs.started)
    assert 'the command left sh running' in done.stderr
    assert exact_calls() == 3
    Path('go').write_text('\n')
    wait_until(Path('late').exists)
    assert Path('late').read_text() == f'{programs.started}|late\n'


def test_leak_sanitizer_works_in_a_host_program(programs):
    cross_compile('leaks', '-fsanitize=leak', PROGRAMS / 'leaks.c', compiler='cc')
    done = shell('"$0"; setarch --addr-no-randomize ./leaks', programs.started, status=23)
    assert 'detected memory leaks' in done.stderr


def test_a_debugger_is_told_to_use_the_runner(programs):
    done = shell('"$0"; "$1" debugger -', programs.started, programs.host, status=1)
    assert 'host_starter could not use ptrace' in done.stderr and 'runner' in done.stderr


def test_following_can_be_turned_off_for_a_test_that_starts_a_debugger(programs):
    record(programs.guest, 'system', f'{programs.host} debugger -', env=os.environ | {'CSTRACE_FOLLOW_EXEC': '0'})
    assert [gap['detail'] for gap in profile()['gaps']] == ['exec of /bin/sh']


def test_a_program_that_cannot_be_emulated_is_a_gap(programs):
    Path('musl').write_bytes(programs.started.read_bytes().replace(b'/lib/ld-linux-', b'/lib/ld-other-'))
    os.chmod('musl', 0o755)
    shell('"$0"; "$1" execv ./musl; true', programs.started, programs.host)
    gap, = profile()['gaps']
    assert gap['detail'] == 'exec of ./musl' and '--sysroot' in gap['explanation']


def test_a_command_that_starts_nothing_to_trace_says_so():
    assert 'sh ended with status 3, and no AArch64 program was traced' in shell('exit 3', status=125).stderr
    assert os.listdir() == []


def test_programs_in_native_folders_are_left_alone(programs):
    shutil.copy(programs.started, 'copy')
    shell('./copy; "$1" execv "$0"; true', programs.started, programs.host,
          env=os.environ | {'CSTRACE_NATIVE': f'/usr:{programs.started.parent}'})
    assert exact_calls() == 3


@pytest.mark.parametrize('call', ['ptrace', 'seccomp'])
def test_without_ptrace_or_seccomp_a_suite_is_refused_and_a_program_is_traced(programs, call):
    forbidden = [programs.forbid, call, CSTRACE, 'record', '--emulate', '--']
    refusal = run(*forbidden, 'touch', 'ran', status=125).stderr
    assert call in refusal and '--quiet -o FOLDER/' in refusal
    assert os.listdir() == []

    run(*forbidden, programs.guest, 'system', 'true')
    report = profile()
    assert total_calls(report)['before_exec'] == 1 and gap_causes(report) == {'not-recorded'}
    assert [(gap['detail'], call in gap['explanation']) for gap in report['gaps']] == [('exec of /bin/sh', True)]
