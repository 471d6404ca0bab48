"""`record --emulate` on programs that are hard to follow, and when things are missing."""
import json
import os
import shutil
import signal
import subprocess

import pytest

from qemu_truth import PROGRAMS, differences, place_of, record_and_count
from suite_support import wait_until
from support import CSTRACE, calls, cross_compile, cstrace, gap_causes, profile, run, tool


@pytest.fixture(scope='module')
def program(tmp_path_factory):
    tool('qemu-aarch64')
    return cross_compile(tmp_path_factory.mktemp('emulated') / 'emulated', '-O2', PROGRAMS / 'emulated.c')


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def traced(program, *arguments, status=0):
    """The profile, checked against both engines, and where QEMU started instructions that it lacks."""
    _, truth = record_and_count('perf.data', program, *arguments, status=status)
    report = profile('--verify')
    return report, differences(report, truth)


def exact(program, *arguments, status=0):
    report, missing = traced(program, *arguments, status=status)
    assert (report['gaps'], missing) == ([], {})
    return report


def start_recorder(program, scenario):
    recorder = subprocess.Popen([CSTRACE, 'record', '--emulate', '--', program, scenario], text=True,
                                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert recorder.stdout.readline()
    return recorder


def test_streams_arguments_and_status_pass_and_nothing_is_left(program):
    search = os.environ | {'PATH': f'{program.parent}:{os.environ["PATH"]}'}
    done = cstrace('record', '--emulate', '--', 'emulated', 'streams', '-a, b', input='x', env=search, status=42)
    assert done.stdout == '0 1 2 emulated -a, b x\n'
    assert done.stderr.startswith('to stderr\n')
    assert 'emulated trace' in done.stderr and 'nothing was lost' in done.stderr
    assert os.listdir() == ['perf.data']
    assert json.loads(cstrace('info', '--format', 'json').stdout)['emulated'] is True


def test_threads(program):
    report = exact(program, 'threads')
    assert calls(report)['leaf'] == 600_005
    assert sorted(thread['comm'] for thread in report['threads']) == ['emulated'] + ['worker'] * 3
    assert len({thread['pid'] for thread in report['threads']}) == 1


def test_more_threads_in_turn_than_can_be_traced_at_once(program):
    assert len(exact(program, 'many_threads')['threads']) == 1101


def test_children_and_their_threads(program):
    report = exact(program, 'forks')
    assert (calls(report)['leaf'], calls(report)['in_child']) == (600_205, 60)
    assert len({thread['pid'] for thread in report['threads']}) == 3


def test_raised_signals_return_through_the_trampoline(program):
    counted = calls(exact(program, 'raises'))
    assert (counted['on_signal'], counted['tail_calls_handler'], counted['__kernel_rt_sigreturn']) == (30, 10, 20)


def test_asynchronous_signals_lose_no_branch(program):
    report = exact(program, 'timers')
    assert calls(report)['on_signal'] >= 200
    binary, = (binary for binary in report['binaries'] if binary['path'] == str(program))
    entries = {function['name']: function['address'] for function in binary['functions']}
    # A signal is no branch: only the tail call leads to a handler.
    arriving = {name: sum(edge['count'] for edge in binary['edges'] if edge['to'] == entries[name])
                for name in ('on_signal', 'leaf')}
    assert arriving == {'on_signal': calls(report).get('tail_calls_handler', 0), 'leaf': calls(report)['leaf']}


def test_handlers_that_never_return(program):
    assert calls(exact(program, 'timeouts'))['recover'] == 50


def test_handled_faults_leave_out_only_the_faulting_instructions(program):
    report, missing = traced(program, 'faults')
    assert missing == {place_of(program, 'faulting_store'): 20, place_of(program, 'faulting_instruction'): 10}
    assert report['complete']


@pytest.mark.parametrize('scenario, status, culprit', [
    ('crash', 139, 'faulting_store'),
    ('crash_in_child', 0, 'faulting_store'),
    ('bad_instruction', 132, 'faulting_instruction'),
    ('null_call', 139, None),
    ('abort', 134, None),
    ('self_kill', 137, None)])
def test_trace_of_a_crash_reaches_the_fault(program, scenario, status, culprit):
    report, missing = traced(program, scenario, status=status)
    assert missing == ({place_of(program, culprit): 1} if culprit else {})
    assert report['complete']


def test_the_same_fault_again_is_no_branch_to_its_handler(program):
    binary, = (one for one in exact(program, 'same_fault')['binaries'] if one['path'] == str(program))
    handler, = (one for one in binary['functions'] if one['name'] == 'recover')
    assert handler['calls'] == 10
    assert [edge for edge in binary['edges'] if edge['to'] == handler['address']] == []


def test_an_exit_status_is_not_taken_for_a_crash_of_another_thread(program):
    report, missing = traced(program, 'status_of_a_crash', status=139)
    assert gap_causes(report) == {'not-recorded'}


def test_a_program_that_is_asked_to_end_has_time_to(program):
    cstrace('record', '--emulate', '--duration', '2', '--', program, 'slow_to_end')
    assert calls(profile('--require-complete'))['leaf'] == 1_000_000


def test_a_closed_standard_error_and_a_limit_on_file_size_are_survived(program):
    run('sh', '-c', '"$0" record --emulate -- "$1" raises 2>&-', CSTRACE, program)
    assert profile()['complete']
    done = run('sh', '-c', 'ulimit -f 500; "$0" record --emulate -- "$1" threads', CSTRACE, program, status=125)
    assert 'File too large' in done.stderr and 'incomplete-file' in gap_causes(profile())


def test_crash_in_a_second_thread(program):
    report, missing = traced(program, 'crash_in_thread', status=139)
    assert missing.pop(place_of(program, 'faulting_store')) == 1
    assert calls(report)['leaf'] == 1000
    assert not missing or not report['complete']  # the first thread may not have begun to wait


def test_program_that_is_interrupted_keeps_its_trace_and_admits_its_end(program):
    recorder = start_recorder(program, 'spin')
    recorder.send_signal(signal.SIGTERM)
    recorder.communicate(timeout=60)
    assert recorder.returncode == 128 + signal.SIGTERM
    report = profile('--verify')
    assert calls(report)['main'] == 1
    assert gap_causes(report) <= {'not-recorded'}


def test_duration_ends_a_running_program_with_a_gap(program):
    done = cstrace('record', '--emulate', '--duration', '0.5', '--', program, 'spin')
    assert 'thread that was killed' in done.stderr
    assert gap_causes(profile()) == {'not-recorded'}


def test_program_runs_on_when_the_recorder_is_killed(program):
    recorder = start_recorder(program, 'outlive_recorder')
    recorder.kill()
    wait_until(lambda: 'a run that was killed' in cstrace('info', status=None).stdout)
    assert recorder.communicate('\n', timeout=60)[0] == 'done\n'
    report = profile()
    assert 'incomplete-file' in gap_causes(report)
    assert 0 < calls(report)['leaf'] <= 1_000_000


def test_child_that_outlives_the_program_is_a_gap(program):
    cstrace('record', '--emulate', '--', program, 'orphan')
    assert [gap['detail'] for gap in profile()['gaps']] == ['a process that outlived the program']


def test_exec_of_a_host_program_loses_nothing(program):
    done, truth = record_and_count('perf.data', program, 'execs', status=9)
    assert done.stdout == 'from a shell\n'
    report = profile('--verify')
    assert (report['gaps'], differences(report, truth)) == ([], {})


def test_libraries_at_one_address(program, tmp_path):
    libraries = [cross_compile(tmp_path / f'{name}.so', '-O1', '-shared', '-fPIC', '-Wl,-Ttext-segment=0x10000000',
                               f'-DNAME={name}', f'-DSTEPS={steps}', PROGRAMS / 'emulated_library.c')
                 for name, steps in (('first', 3), ('second', 8))]
    done, truth = record_and_count('perf.data', program, 'libraries', *libraries)
    assert done.stdout.split() == ['0x10000000'] * 4
    report = profile('--verify')
    assert (report['gaps'], differences(report, truth)) == ([], {})
    assert (calls(report)['first'], calls(report)['second']) == (22, 22)


def test_patched_code_is_not_read_from_its_file(program):
    _, truth = record_and_count('perf.data', program, 'patch')
    report = profile('--verify', '--require-complete')
    generated, = (binary for binary in report['binaries'] if binary['path'] == '[jit]')
    assert (calls(report)['patched'], generated['instructions']) == (3, 5)  # its RET is still the file's
    assert report['instructions'] == truth.total()


def test_branch_to_the_next_instruction_has_its_real_outcome(program):
    binary, = (one for one in exact(program, 'next_instruction')['binaries'] if one['path'] == str(program))
    start, = (int(one['address'], 16) for one in binary['functions'] if one['name'] == 'branches_to_next')
    taken = {int(branch['address'], 16) - start: branch['taken'] for branch in binary['branches']}
    assert [taken[4], taken[8], taken[12]] == [3, 1, 2]  # of 0 to 9: less than 3, zero, bit 3 set


def test_given_sysroot_supplies_the_libraries(program, tmp_path):
    (tmp_path / 'root/lib').mkdir(parents=True)
    for name in ('ld-linux-aarch64.so.1', 'libc.so.6'):
        found = subprocess.check_output([tool('aarch64-linux-gnu-gcc'), f'-print-file-name={name}'], text=True)
        shutil.copy(found.strip(), tmp_path / 'root/lib')
    cstrace('record', '--emulate', '--sysroot', 'root', '--', program, 'raises')
    assert str(tmp_path / 'root/lib/libc.so.6') in [binary['path'] for binary in profile()['binaries']]


def refusal(*arguments, **options):
    with open('perf.data', 'w') as earlier:
        earlier.write('earlier')
    done = cstrace('record', '--emulate', *arguments, status=125, **options)
    with open('perf.data') as earlier:
        assert earlier.read() == 'earlier'
    assert not [name for name in os.listdir() if name.startswith(('perf.data.', '.perf.data'))]
    return done.stderr


def test_refusals_name_the_cause_and_keep_an_earlier_recording(program, tmp_path):
    def executable(name, content):
        (tmp_path / name).write_bytes(content)
        (tmp_path / name).chmod(0o755)
        return tmp_path / name

    elf = program.read_bytes()
    assert 'no AArch64 program was traced' in refusal('--', executable('script', b'#!/bin/sh\n'))
    assert 'is a 32-bit Arm program' in refusal('--', executable('arm', elf[:18] + b'\x28' + elf[19:]))
    assert 'neither a program for this machine' in refusal('--', executable('vax', elf[:18] + b'\x4b' + elf[19:]))
    assert 'cut' in refusal('--', executable('cut', elf[:100]))
    assert 'cut' in refusal('--', executable('cut', elf[:4000]))
    assert 'is the program' in refusal('-o', program, '--', program)
    assert 'not on PATH' in refusal('--', 'no-such-program')
    assert 'does not hold /lib/ld-linux-aarch64.so.1' in refusal('--sysroot', tmp_path, '--', program)
    assert '--sysroot' in refusal('--', executable('musl', elf.replace(b'/lib/ld-linux-', b'/lib/ld-other-')))
    assert 'CSTRACE_QEMU: cannot run' in refusal('--', program, env={'CSTRACE_QEMU': str(tmp_path / 'absent')})
    assert 'built with plugins' in refusal('--qemu', executable('qemu', b'#!/bin/sh\nexit 1\n'), '--', program)
