"""Sampling and counting on QEMU's Arm PMU, through Linux's driver. With icount, a cycle is an instruction."""
import re

import pytest

from rig import Machine
from support import ROOT, cross_compile, cstrace, profile

ROUNDS = 20
NINE_EVENTS = 'cycles,instructions,cpu_cycles,inst_retired,r0,r11,r8,r23,r24'


@pytest.fixture(scope='module')
def files(tmp_path_factory):
    output = tmp_path_factory.mktemp('pmu') / 'shares'
    return {'shares': cross_compile(output, '-O1', '-static', ROOT / 'tests/e2e/programs/shares.c')}


@pytest.fixture(scope='module')
def with_pmu(boot, files):
    return boot(Machine(drivers=[]), files=files, steps={
        'doctor': 'cstrace doctor --format json',
        'list': 'cstrace stat --list',
        'stat': f'cstrace stat --format json -e cycles,INST_RETIRED,0x11 -- shares {ROUNDS}',
        'multiplexed': f'cstrace stat --format json -e {NINE_EVENTS} -- shares {5 * ROUNDS}',
        'record': f'cstrace record -e cycles:20011,inst_retired -- shares {ROUNDS}',
        'kernel': 'cstrace record -e cycles --kernel -g -- dd if=/dev/zero of=/dev/null count=20000',
        'everything': f'shares 1000 & sleep 0.005; cstrace record -e cycles -a -- shares {ROUNDS}; kill $!',
        'held': 'hold_counters cstrace doctor --format json',
    })


@pytest.fixture(scope='module')
def without_pmu(boot, files):
    return boot(Machine(pmu=False, drivers=[]), files=files, steps={
        'doctor': 'cstrace doctor --format json',
        'trace': 'cstrace record -- true',
        'cycles': f'cstrace record -e cycles -- shares {3 * ROUNDS}',
        'instructions': 'cstrace stat -e instructions -- true',
    })


@pytest.fixture(scope='module')
def wrong_interrupt(boot, files):
    return boot(Machine(drivers=[], device_tree='&{/pmu} { interrupts = <1 5 4>; };'), files=files, steps={
        'doctor': 'cstrace doctor --format json',
        'cycles': 'cstrace record -e cycles -- shares 1',
        'stat': 'cstrace stat --format json -e cycles -- shares 1',
    })


def checks(step):
    return {check['name']: check for check in step.json(status=1)['checks']}  # 1, since CoreSight is not loaded


def counts(step):
    return {event['name']: event for event in step.json()['events']}


def share_of_three(run, step, event=0):
    functions = profile(run[step].check().folder / 'perf.data', '--symfs', run.root)['functions']
    weights = {row['name']: row['counts'][event] for row in functions}
    return weights['three'] / (weights['three'] + weights['one'])


def instructions_a_round(run):
    """From the disassembly of the loop, which ends in the function's only conditional branch."""
    text = cstrace('profile', '--annotate', 'three', run['record'].folder / 'perf.data', '--symfs', run.root).stdout
    branch, target = re.search(r'(0x\w+) +b\.\w+ +(0x\w+)', text).groups()
    return 400000 * ((int(branch, 16) - int(target, 16)) // 4 + 1)


def test_doctor_finds_a_working_pmu_and_explains_its_seven_counters(with_pmu):
    found = checks(with_pmu['doctor'])
    assert [found[name]['verdict'] for name in ('pmu', 'pmu-counters', 'pmu-interrupt')] == ['ok'] * 3
    assert '7 counters (6 for any event, and the cycle counter)' in found['pmu-counters']['finding']


def test_the_pmus_own_events_are_listed(with_pmu):
    assert re.search(r'^inst_retired +pmu +r8$', with_pmu['list'].check().stdout, re.MULTILINE)


def test_counts_match_the_programs_instructions(with_pmu):
    events = counts(with_pmu['stat'])
    assert list(events) == ['cycles', 'inst_retired', 'r11']
    for event in events.values():
        assert event['count'] == pytest.approx(ROUNDS * instructions_a_round(with_pmu), rel=0.01)
        assert not event['scaled']


def test_more_events_than_counters_are_scaled_marked_and_explained(with_pmu):
    instructions = counts(with_pmu['multiplexed'])['instructions']
    assert instructions['scaled'] and instructions['counted'] < 0.9 * instructions['count']
    assert instructions['count'] == pytest.approx(5 * ROUNDS * instructions_a_round(with_pmu), rel=0.03)
    assert '9 events took turns on 7 counters' in with_pmu['multiplexed'].stderr


def test_cycles_and_instructions_are_sampled(with_pmu):
    assert share_of_three(with_pmu, 'record', 0) == pytest.approx(0.75, abs=0.02)
    assert share_of_three(with_pmu, 'record', 1) == pytest.approx(0.75, abs=0.1)


def test_the_kernel_is_named_away_from_the_board(with_pmu):
    folded = cstrace('profile', '--format', 'folded', with_pmu['kernel'].check().folder / 'perf.data').stdout
    assert re.search(r'^dd;.*;el0_svc;.*;vfs_read;read_zero', folded, re.MULTILINE)


def test_every_process_is_sampled(with_pmu):
    report = profile(with_pmu['everything'].check().folder / 'perf.data', '--symfs', with_pmu.root)
    assert [row['comm'] for row in report['processes'][:2]] == ['shares', 'shares']
    assert [row['name'] for row in report['functions'][:2]] == ['three', 'one']
    assert sum(row['samples'][0] for row in report['functions'][:2]) > 0.95 * report['samples'][0]


def test_doctor_sees_that_another_user_holds_the_counters(with_pmu):
    assert checks(with_pmu['held'])['pmu-counters']['finding'] == 'another user holds every counter of CPUs 0-3'


def test_doctor_says_that_there_is_no_pmu(without_pmu):
    check = checks(without_pmu['doctor'])['pmu']
    assert (check['verdict'], check['finding']) == ('warning', 'this virtual machine is given no PMU')


def test_cycles_fall_back_to_the_timer(without_pmu):
    assert re.search('using the timer .* since this virtual machine is given no PMU', without_pmu['cycles'].stderr)
    assert share_of_three(without_pmu, 'cycles') == pytest.approx(0.75, abs=0.06)


def test_other_events_have_no_stand_in(without_pmu):
    assert 'is given no PMU' in without_pmu['instructions'].check(125).stderr


def test_without_trace_hardware_sampling_is_offered(without_pmu):
    assert 'record -e cycles' in without_pmu['trace'].check(125).stderr


def test_counters_that_never_interrupt_still_count(wrong_interrupt):
    finding = 'the counters of CPUs 0-3 count but never interrupt'
    assert checks(wrong_interrupt['doctor'])['pmu-interrupt']['finding'] == finding
    assert f'instead of cycles, since {finding}' in wrong_interrupt['cycles'].check().stderr
    assert counts(wrong_interrupt['stat'])['cycles']['count'] > 400000
