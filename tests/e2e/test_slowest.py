"""Time in call trees and timelines, and `profile --slowest`."""
import json
import re

import pytest

from recordings import bare_metal_trace, line_of, program, recording
from support import cstrace


def slow_call(fault, *options):
    return recording(program('slow_call.c', '-O1', '-static'), fault, options=options)


def slowest(*arguments, **options):
    return cstrace('profile', '--slowest', 'handle', *arguments, **options).stdout


def section(text, title):
    return text.partition(title)[2].partition('\n\n')[0]


def nanoseconds(text):
    number, unit = text.split()
    return float(number) * {'ns': 1, 'µs': 1e3, 'ms': 1e6, 's': 1e9}[unit]


@pytest.mark.parametrize('fault, place, words', [
    ('b', 'the rare branch', r'the slowest call (takes|does not take) the branch, and a typical one'),
    ('l', 'the loop of scan', r'of 20,000 times, and a typical one takes the branch \d+ of 20 times'),
    ('i', 'the indirect call', 'goes to slow_handler, and a typical one does not'),
])
def test_the_branch_that_made_a_call_slow_is_named_and_not_the_first_difference(fault, place, words):
    text = slowest(slow_call(fault))
    assert text.startswith('200 calls of handle, recorded under emulation\n') and 'ranked by instructions' in text
    assert re.match(r'\n.*\n +[\d,]+ +124  thread', section(text, 'Slowest calls'))
    parting = section(text, 'parts from a typical one')
    assert re.findall(r'slow_call\.c:(\d+)', parting) == [str(line_of('slow_call.c', place))]
    assert re.search(words, parting) and re.search(r'99\.\d% of the call', parting)


def test_the_hint_lists_exactly_the_slowest_call():
    command = slowest(slow_call('b')).splitlines()[-1].partition('cstrace ')[2].split()
    runs = [line for line in cstrace(*command).stdout.splitlines() if 'instruction' in line]
    assert runs[0].split()[4] == 'handle' and re.search(r' handle\+.* return +taken -> main\+', runs[-1])


def test_a_call_that_the_trace_cuts_short_is_a_lower_bound():
    text = slowest(slow_call('x'))
    assert text.startswith('124 calls of handle, 1 only partly in the trace')
    assert re.search(r' 124  thread.* at least: the trace lacks its end\n', text)


def test_the_slowest_and_the_typical_call_can_be_in_different_traces():
    text = slowest(slow_call('b'), slow_call('-'), '--top', '1')
    assert text.startswith('400 calls') and f'slow_call.c:{line_of("slow_call.c", "the rare branch")} ' in text
    assert f'cstrace decode {slow_call("b")} ' in text


def test_what_cannot_be_ranked_is_refused():
    trace = slow_call('b')
    assert 'did you mean handle?' in cstrace('profile', trace, '--slowest', 'handel', status=2).stderr
    assert 'does not go with' in cstrace('profile', trace, '--slowest', 'handle', '--calls', status=2).stderr
    assert 'same unit' in cstrace('profile', trace, slow_call('s', '--timestamps'), '--slowest', 'handle',
                                  status=2).stderr


def test_a_sleep_is_time_off_the_cpu_in_every_report():
    trace = slow_call('s', '--timestamps')
    time = r'([\d.]+ \w+)'
    waited = re.match(rf'\n.*\n +{time} +{time} .* 124  thread .* system call in \w*(nanosleep|_cancel)',
                      section(slowest(trace), 'longest off the CPU'))
    assert nanoseconds(waited[2]) >= 50e6

    tree = cstrace('decode', '--calls', trace, '--function', 'handle').stdout
    assert 'Resolution: timestamps are' in tree
    assert nanoseconds(re.search(rf' 1 +{time} +{time} +{time} +{time} +usleep\n', tree)[4]) >= 50e6

    events = json.loads(cstrace('decode', '--format', 'perfetto', trace, '--function', 'usleep').stdout)['traceEvents']
    begin, end = (event['ts'] for event in events if event.get('name', '').startswith('[off CPU: system call'))
    assert end - begin >= 50e3


def test_ticks_become_real_time_at_a_given_rate(tmp_path):
    arguments = bare_metal_trace(tmp_path / 'trace', interrupted=False, ticks=(1000, 1010, 1030))
    assert re.search(r' 1 +20 +20 +20 +work\n', cstrace('decode', '--calls', *arguments).stdout)
    text = cstrace('decode', '--calls', *arguments, '--timestamp-rate', '50000000').stdout
    assert re.search(r' 1 +400 ns +400 ns +400 ns +work\n', text)
    assert '--timestamp-rate takes 1' in cstrace('decode', *arguments, '--timestamp-rate', '0', status=2).stderr
