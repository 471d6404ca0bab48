"""The emulator counts both outcomes of each condition that has no branch."""
import json
import re
from collections import Counter
from pathlib import Path

import pytest

from qemu_truth import PROGRAMS
from qemus import QEMUS, choose_qemu
from support import ROOT, cross_compile, cstrace, profile, run, tool

# For how many of the values 0 to 9 each condition of mixture() holds.
HELD = {'below_1': 1, 'not_2': 9, 'from_3': 7, 'just_6': 1, 'above_4': 5, 'up_to_4': 5, 'below_8': 8}
CONDITIONS = 'eq ne cs cc mi pl vs vc hi ls ge lt gt le'.split()
MNEMONICS = 'csel|csinc|csinv|csneg|cset|csetm|cinc|cinv|cneg|ccmp|ccmn|fcsel|fccmp|fccmpe'


@pytest.fixture(scope='module')
def program(tmp_path_factory):
    return cross_compile(tmp_path_factory.mktemp('conditions') / 'conditions', '-O2', PROGRAMS / 'conditions.c')


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=QEMUS)
def each_qemu(request, monkeypatch):
    choose_qemu(monkeypatch, request.param)


def binary_in(report, path):
    binary, = (one for one in report['binaries'] if one['path'] == str(path))
    return binary


def outcomes(report, path):
    """Label to (held, failed), for the conditions that have a label."""
    table = (line.split() for line in run(tool('aarch64-linux-gnu-nm'), path).stdout.splitlines())
    labels = {int(fields[0], 16): fields[2] for fields in table if len(fields) == 3}
    return {labels[int(each['address'], 16)]: (each['held'], each['failed'])
            for each in binary_in(report, path).get('conditions', []) if int(each['address'], 16) in labels}


def after_rounds(rounds):
    return {label: (held * rounds, (10 - held) * rounds) for label, held in HELD.items()}


@pytest.mark.parametrize('scenario, rounds, status', [
    ('plain', 1, 0), ('threads', 20_001, 0), ('fork', 7, 0), ('exec', 2, 0), ('killed', 1, 137)])
def test_counts_follow_from_the_source(program, each_qemu, scenario, rounds, status):
    cstrace('record', '--emulate', '--', program, scenario, status=status)
    report = profile('--require-complete')
    assert report['conditions_measured']
    assert outcomes(report, program) == after_rounds(rounds)


def test_each_condition_holds_as_often_as_the_program_itself_saw(program, each_qemu):
    held = map(int, cstrace('record', '--emulate', '--', program, 'flags').stdout.split())
    runs = sum(2 ** (nzcv % 8) + nzcv ** 2 for nzcv in range(16))
    found = outcomes(profile(), program)
    assert [found[f'on_{name}'] for name in CONDITIONS] == [(count, runs - count) for count in held]


def test_more_conditions_than_a_thread_has_room_for(program):
    cstrace('record', '--emulate', '--', program, 'many')
    found = Counter((each['held'], each['failed']) for each in binary_in(profile(), program)['conditions'])
    assert found[1, 2] == 10_000


def test_libraries_at_one_address_keep_their_own(program, tmp_path):
    libraries = [cross_compile(tmp_path / f'{name}.so', '-O2', '-shared', '-fPIC', '-Wl,-Ttext-segment=0x10000000',
                               f'-Wl,--build-id={build_id}', PROGRAMS / 'conditions.c')
                 for name, build_id in (('first', 'sha1'), ('second', 'none'))]
    cstrace('record', '--emulate', '--', program, 'libraries', *libraries)
    report = profile()
    assert [outcomes(report, library)['below_1'] for library in libraries] == [(2, 0), (0, 2)]


def test_every_condition_that_objdump_finds_is_counted_each_time_it_runs(tmp_path):
    mix = cross_compile(tmp_path / 'mix', '-O2', '-static', ROOT / 'samples/mix.c')
    cstrace('record', '--emulate', '--', mix, 1)
    binary = binary_in(profile(), mix)
    listing = run(tool('aarch64-linux-gnu-objdump'), '-d', '--no-show-raw-insn', mix).stdout
    sites = {int(address, 16) for address in re.findall(rf'^ *(\w+):\t(?:{MNEMONICS})\t', listing, re.MULTILINE)}
    runs = Counter()
    for each in binary['ranges']:
        for address in sites.intersection(range(int(each['start'], 16), int(each['end'], 16), 4)):
            runs[address] += each['count']
    assert len(runs) > 50
    assert {int(each['address'], 16): each['held'] + each['failed'] for each in binary['conditions']} == runs


def test_counts_survive_profiles_and_archives_and_add_up(program):
    cstrace('record', '--emulate', '--', program, 'plain')
    Path('stored.json').write_text(json.dumps(profile()))
    cstrace('archive', '-o', 'packed.tar.zst')
    report = profile('perf.data', 'stored.json', 'packed.tar.zst')
    assert report['conditions_measured']
    assert outcomes(report, program) == after_rounds(3)


def test_a_profile_says_when_some_of_it_has_no_conditions(program, monkeypatch):
    cstrace('record', '--emulate', '-o', 'with.data', '--', program, 'plain')
    monkeypatch.setenv('CSTRACE_CONDITIONS', '0')
    cstrace('record', '--emulate', '-o', 'without.data', '--', program, 'plain')
    report = profile('without.data')
    assert (report['conditions_measured'], outcomes(report, program)) == (False, {})
    for inputs in (('with.data', 'without.data'), ('without.data', 'with.data')):
        report = profile(*inputs)
        assert (report['conditions_measured'], outcomes(report, program)) == (False, after_rounds(1))
