"""QEMU 10 has another plugin API than 7.2, and a vdso. The recordings must not show it."""
import pytest

import test_emulator
from qemu_truth import PROGRAMS
from qemus import QEMUS, choose_qemu
from support import CSTRACE, calls, cross_compile, cstrace, profile, run, tool


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope='module')
def program(tmp_path_factory):
    return cross_compile(tmp_path_factory.mktemp('emulated') / 'emulated', '-O2', PROGRAMS / 'emulated.c')


def test_own_code_has_the_same_counts_under_each_qemu(tmp_path, monkeypatch):
    portable = cross_compile(tmp_path / 'portable', '-O2', PROGRAMS / 'portable.c')
    own = []
    for which in QEMUS:
        choose_qemu(monkeypatch, which)
        cstrace('record', '--emulate', '--', portable)
        report = profile('--verify', '--require-complete')
        counted = calls(report)
        assert [counted[name] for name in ('main', 'work', 'read_clock', 'on_signal', 'after_exec')] == [
            2, 8, 620, 186, 1]
        own += [binary for binary in report['binaries'] if binary['path'] == str(portable)]
        # Where a handler returns to is QEMU's affair.
        own[-1]['edges'] = [edge for edge in own[-1]['edges'] if edge.get('to_binary') not in ('[sigpage]', '[vdso]')]
    assert own[0] == own[1] and own[0]['conditions']
    # Each process has its vdso somewhere else.
    assert [binary['path'] for binary in report['binaries']].count('[vdso]') == 1
    assert (counted['__kernel_clock_gettime'], counted['__kernel_rt_sigreturn']) == (620, 186)


@pytest.mark.parametrize('check', [
    test_emulator.test_asynchronous_signals_lose_no_branch,
    test_emulator.test_handlers_that_never_return,
    test_emulator.test_handled_faults_leave_out_only_the_faulting_instructions,
    test_emulator.test_the_same_fault_again_is_no_branch_to_its_handler,
    test_emulator.test_crash_in_a_second_thread,
    test_emulator.test_branch_to_the_next_instruction_has_its_real_outcome])
def test_hard_programs_under_qemu_10(program, monkeypatch, check):
    choose_qemu(monkeypatch, 'conda-forge')
    check(program)


@pytest.mark.parametrize('scenario, status, culprit', [
    ('crash', 139, 'faulting_store'),
    ('bad_instruction', 132, 'faulting_instruction'),
    ('null_call', 139, None),
    ('self_kill', 137, None)])
def test_crashes_under_qemu_10(program, monkeypatch, scenario, status, culprit):
    choose_qemu(monkeypatch, 'conda-forge')
    test_emulator.test_trace_of_a_crash_reaches_the_fault(program, scenario, status, culprit)


def test_an_unknown_plugin_api_is_refused(tmp_path):
    run(tool('cc'), '-o', 'future', PROGRAMS / 'future_qemu.c', '-ldl')
    done = run('./future', CSTRACE.parent / 'lib/cstrace/qemu-plugin.so', status=1)
    assert done.stdout == ''
    assert 'version 60 of the plugin API' in done.stderr and 'use QEMU 7.2 to 10.2' in done.stderr
