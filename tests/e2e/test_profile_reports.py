"""cstrace profile: the text, annotation and the stored form."""
import json
import re

import pytest

from recordings import from_board, line_of, program, recording
from support import calls, corpus, cstrace


@pytest.fixture(scope='module')
def trace():
    return recording(program('counted.c', '-O1', '-static'))


@pytest.fixture
def stored(trace, tmp_path):
    cstrace('profile', trace, '--format', 'json', '-o', tmp_path / 'profile.json')
    return tmp_path / 'profile.json'


def test_the_text_gives_functions_and_branches_with_their_lines(trace):
    text = cstrace('profile', trace).stdout
    assert re.match(r'[\d,]+ instructions, recorded under emulation\n\n', text)
    assert re.search(r' 900  counted  common$', text, re.M)
    hottest = text.partition('Hottest branches')[2].partition('only went one way')[0]
    line = line_of('counted.c', 'one in ten')
    assert re.search(rf' 1,000 +[19]0\.0%  counted +0x\w+  counted\.c:{line} +work\+', hottest)
    one_sided = cstrace('profile', trace, '--top', '0').stdout.partition('only went one way')[2]
    assert re.search(rf' 1 +(always|never) .* counted\.c:{line_of("counted.c", "argc > 2")} +main\+', one_sided)


def test_the_text_says_what_it_does_not_cover():
    assert 'Incomplete: the trace has' in cstrace('profile', *from_board('wrapped')).stdout
    assert 'address filter' in cstrace('profile', *from_board('filter')).stdout
    assert not re.search('Incomplete|filter|emulat', cstrace('profile', *from_board('per-thread')).stdout)


def test_cycles_show_by_function_where_the_trace_has_them(trace, stored):
    stored.write_text(stored.read_text().replace('"calls": 900', '"calls": 900, "cycles": 4321'))
    assert re.search(r' 900 +4,321  counted  common$', cstrace('profile', stored).stdout, re.M)
    assert ' cycles ' not in cstrace('profile', trace).stdout


@pytest.mark.parametrize('level', ['-O0', '-O1', '-O2', '-Os'])
def test_annotation_gives_biases_targets_and_trips_whatever_the_shape_of_the_loops(level):
    text = cstrace('profile', recording(program('counted.c', level, '-static')), '--annotate', 'work').stdout
    assert set(re.findall(r'loop: (.*)', text)) == {'1,000 trips, entered 1 time, 1000.0 trips on average',
                                                    '7,000 trips, entered 1,000 times, 7.0 trips on average'}
    assert re.search(r'-> usual_handler  75.0% \(750\)\n +-> other_handler  25.0% \(250\)\n', text)
    assert re.search(r'taken [19]0\.0% \([19]00 of 1,000\)', text)
    assert re.search(r'^ +100 +\w+  bl +0x\w+ <rare>$', text, re.M)
    assert 'called by main (1)\n  calls common (900), usual_handler (750), other_handler (250), rare (100)\n' in text
    assert 'if (round % 10 == 0) {' in text


def test_a_mistyped_function_suggests_the_nearest(trace):
    assert 'did you mean work?' in cstrace('profile', trace, '--annotate', 'wrok', status=2).stderr


@pytest.mark.parametrize('name', [
    'parse_lsda_header',
    'parse_lsda_header(_Unwind_Context*, unsigned char const*, lsda_header_info*)',
    '_ZL17parse_lsda_headerP15_Unwind_ContextPKhP16lsda_header_info',
])
def test_a_cpp_function_goes_by_its_bare_full_or_mangled_name(name):
    trace = recording(program('stacks.cpp', '-O2', '-static'))
    assert '\nparse_lsda_header(_Unwind_Context*, ' in cstrace('profile', trace, '--annotate', name).stdout


def test_a_stored_profile_reads_back_exactly(trace, stored):
    assert cstrace('profile', stored, '--format', 'json').stdout == stored.read_text()
    for options in [], ['--annotate', 'work'], ['--format', 'bolt']:
        assert cstrace('profile', stored, *options).stdout == cstrace('profile', trace, *options).stdout
    assert calls(json.loads(cstrace('profile', stored, trace, '--format', 'json').stdout))['rare'] == 200
    assert 'keeps no call stacks' in cstrace('profile', stored, '--format', 'folded', status=2).stderr


def test_gaps_and_32_bit_code_are_stored_too(tmp_path):
    cstrace('profile', corpus('snapshots/TC2'), '--format', 'json', '-o', tmp_path / 'profile.json')
    text = (tmp_path / 'profile.json').read_text()
    assert '"isa": "t32"' in text and '"complete": false' in text
    assert cstrace('profile', tmp_path / 'profile.json', '--format', 'json').stdout == text


@pytest.mark.parametrize('old, new, message', [
    ('"version": 1', '"version": 2', 'use a newer cstrace'),
    ('cstrace-profile', 'other', 'not a profile'),
    ('"calls": 900', '"calls": -900', '"calls" is not a count'),
    ('"start": "0x', '"start": "0xf', 'does not end after it starts'),
    ('"from": "0x', '"from": "x', 'is no address'),
    ('"ranges"', '"arranges"', '"ranges" is missing'),
    ('"complete": true', '"complete": false', 'contradicts'),
    ('\n}\n', '', 'may have been cut short'),
])
def test_a_damaged_or_newer_profile_is_refused(stored, old, new, message):
    stored.write_text(stored.read_text().replace(old, new))
    error = cstrace('profile', stored, status=2).stderr
    assert message in error and str(stored) in error


@pytest.mark.parametrize('level', ['-O0', '-Os'])
def test_an_if_that_ends_a_loops_body_is_not_its_test(level):
    text = cstrace('profile', recording(program('counted.c', level, '-static'), 'y'), '--annotate', 'ends_in_if').stdout
    assert re.findall(r'loop: (\d+) trips', text) == ['7']
