"""cstrace as a suite's runner, folders of recordings, and the choice of QEMU."""
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from suite_support import PROGRAMS, build_programs, script, total_calls
from support import CSTRACE, ROOT, cross_compile, cstrace, gap_causes, profile, run, tool

RUNNER = [CSTRACE, 'record', '--emulate', '--quiet', '-o', 'out/runs/', '--']


@pytest.fixture(scope='module')
def programs(tmp_path_factory):
    return build_programs(tmp_path_factory.mktemp('runner'))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def recordings():
    return sorted(Path('out/runs').glob('*.data'))


def test_parallel_runs_each_get_a_file_and_add_nothing_to_the_output(programs):
    runs = [subprocess.Popen([*RUNNER, programs.started, 'fail'], text=True, stdout=subprocess.PIPE,
                             stderr=subprocess.PIPE) for _ in range(6)]
    assert {(*one.communicate(), one.returncode) for one in runs} == {(f'{programs.started}|fail\n', '', 7)}
    assert len(recordings()) == 6 and len(os.listdir('out/runs/binaries')) == 1
    assert total_calls(profile('out/runs', '--require-complete'))['work'] == 18


def test_a_test_that_is_only_a_script_passes_and_leaves_no_file():
    done = run(*RUNNER, 'sh', '-c', 'exit 77', status=77)
    assert (done.stderr, recordings()) == ('', [])
    assert 'no recording named *.data' in cstrace('coverage', 'out/runs', status=2).stderr


def test_binaries_that_are_rebuilt_afterwards_are_decoded_as_they_were():
    for work in (10, 200):
        run(*RUNNER, cross_compile(Path('test').absolute(), f'-DWORK={work}', PROGRAMS / 'started.c'))
    os.remove('test')
    os.rename('out/runs', 'moved')
    report = cstrace('coverage', '--require-complete', '--root', ROOT, '--format', 'lcov', 'moved')
    assert 'FNDA:210,work' in report.stdout


def test_a_run_whose_process_group_is_killed_keeps_what_it_recorded(programs):
    runner = subprocess.Popen([*RUNNER, programs.started, 'hang'], stdout=subprocess.PIPE, start_new_session=True)
    runner.stdout.readline()
    os.killpg(runner.pid, signal.SIGKILL)
    runner.communicate()
    report = profile('out/runs')
    assert total_calls(report)['work'] == 3 and 'incomplete-file' in gap_causes(report)


@pytest.mark.parametrize('damage', [b'', b'not a trace', 'header'])
def test_one_unreadable_input_is_named_and_the_rest_are_reported(programs, damage):
    run(*RUNNER, programs.started)
    Path('out/runs/bad.data').write_bytes(recordings()[0].read_bytes()[:200] if damage == 'header' else damage)
    for inputs in (['out/runs'], recordings()):
        report = profile(*inputs)
        assert total_calls(report)['work'] == 3
        assert [(gap['cause'], gap['detail']) for gap in report['gaps']] == [('unreadable-input', 'out/runs/bad.data')]
    assert 'out/runs/bad.data' in cstrace('coverage', '--root', ROOT, '--require-complete', 'out/runs', status=1).stderr


def test_inputs_that_are_all_unreadable_or_mistyped_are_an_error(programs):
    for name in ('a.data', 'b.data'):
        Path(name).write_text('not a trace')
    assert 'a.data' in cstrace('profile', '.', status=2).stderr
    run(*RUNNER, programs.started)
    assert 'mistyped' in cstrace('profile', 'out/runs', 'mistyped', status=2).stderr
    assert 'folder of recordings' in cstrace('decode', 'out/runs', status=2).stderr


def test_a_runner_inside_a_followed_suite_is_not_silently_left_out(programs):
    cstrace('record', '--emulate', '--', 'sh', '-c', '"$0"; "$@" "$0"', programs.started, *RUNNER)
    assert ['another cstrace' in gap['explanation'] for gap in profile()['gaps']] == [True]
    assert total_calls(profile('out/runs', '--require-complete'))['work'] == 3


def test_the_cmake_module_keeps_a_test_that_times_out(tmp_path):
    run(tool('cmake'), '--install', CSTRACE.parent, '--prefix', 'prefix')
    shutil.copy(PROGRAMS / 'started.c', '.')
    Path('CMakeLists.txt').write_text('''cmake_minimum_required(VERSION 3.20)
        project(suite C)
        find_package(cstrace REQUIRED)
        enable_testing()
        add_executable(started started.c)
        add_test(NAME passes COMMAND started)
        add_test(NAME hangs COMMAND started hang)
        set_tests_properties(hangs PROPERTIES TIMEOUT 5)''')
    run('cmake', '-B', 'b', '-DCMAKE_SYSTEM_NAME=Linux', '-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc',
        '-DCMAKE_BUILD_TYPE=Debug', f'-DCMAKE_PREFIX_PATH={tmp_path}/prefix',
        '-DCSTRACE_COVERAGE_OPTIONS=--format;lcov')
    run('cmake', '--build', 'b')
    results = run('ctest', '--test-dir', 'b', '-j2', '--output-on-failure', status=8).stdout
    assert 'Timeout' in results
    report = run('cmake', '--build', 'b', '--target', 'cstrace-coverage')
    assert 'a run that was killed' in report.stdout + report.stderr
    # A machine can be so slow that a test has not begun when its time is up.
    assert 'FNDA:6,work' in report.stdout or 'started|hang' not in results
    run('cmake', '--build', 'b', '--target', 'cstrace-reset')
    assert not Path('b/cstrace-recordings').exists()


def test_meson_takes_the_runner_as_its_wrapper(programs, tmp_path):
    shutil.copy(PROGRAMS / 'started.c', '.')
    Path('meson.build').write_text("project('suite', 'c')\ntest('it', executable('started', 'started.c'))\n")
    Path('cross.ini').write_text(f"""[binaries]
c = 'aarch64-linux-gnu-gcc'
exe_wrapper = ['{CSTRACE}', 'record', '--emulate', '--quiet', '-o', '{tmp_path}/runs/', '--']
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
""")
    run(tool('meson'), 'setup', '--cross-file', 'cross.ini', 'b')
    shutil.rmtree('runs', ignore_errors=True)  # Meson's check of the compiler
    run('meson', 'test', '-C', 'b')
    assert 'FNDA:3,work' in cstrace('coverage', '--require-complete', '--format', 'lcov', 'runs').stdout


def emulator_of_recording():
    return json.loads(cstrace('info', '--format', 'json').stdout)['facts']['emulator']


def test_the_option_chooses_a_qemu_before_the_variable_does(programs):
    cstrace('record', '--emulate', '--', programs.started)
    real = emulator_of_recording()
    first, second = (script(name, f'#!/bin/sh\nexec {real} "$@"\n') for name in ('first', 'second'))
    environment = os.environ | {'CSTRACE_QEMU': str(second)}
    for options, expected in (['--qemu', first], first), ([], second):
        cstrace('record', '--emulate', *options, '--', 'sh', '-c', 'cd /; "$0"', programs.started, env=environment)
        assert (emulator_of_recording(), total_calls(profile('--require-complete'))['work']) == (str(expected), 3)


@pytest.mark.parametrize('says, cause', [
    ("qemu: unknown option 'plugin'", 'built without plugins'),
    ('Could not load plugin p.so: plugin requires API version 2, but this QEMU supports only a minimum version of 9',
     'plugin API that this cstrace does not know'),
    ('', 'gave no reason')])
def test_a_qemu_that_will_not_do_is_refused_with_a_way_to_get_one(programs, says, cause):
    qemu = script('qemu', f'#!/bin/sh\necho "{says}" >&2\nexit 1\n')
    refusal = cstrace('coverage', '--emulate', '--qemu', qemu, '--', 'touch', 'ran', status=2).stderr
    assert cause in refusal and './dev qemu' in refusal and 'conda-forge' in refusal
    assert os.listdir() == ['qemu']


def test_a_qemu_without_plugins_on_the_path_is_passed_over(programs, tmp_path):
    script('qemu-aarch64', '#!/bin/sh\nexit 1\n')
    search = {'PATH': f'{tmp_path}:{os.environ["PATH"]}'}
    cstrace('record', '--emulate', '--', programs.started, env=os.environ | search)
    assert total_calls(profile())['work'] == 3


def test_with_no_qemu_at_all_the_message_says_how_to_get_one(programs):
    Path('lib/cstrace').mkdir(parents=True)
    shutil.copy(CSTRACE.parent / 'lib/cstrace/qemu-plugin.so', 'lib/cstrace')
    refusal = run(shutil.copy(CSTRACE, './cstrace'), 'record', '--emulate', '--', programs.started, env={'PATH': '.'},
                  status=125).stderr
    assert 'not on PATH' in refusal and 'install qemu-user' in refusal
