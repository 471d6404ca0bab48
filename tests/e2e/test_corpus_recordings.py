"""perf's recordings from the modelled board, against what the traced programs' sources say."""
import json

import pytest
from support import calls, corpus, cstrace, gap_causes, profile

CALLS = dict(prologue=10, leaf=1000, sometimes=250, never=0, epilogue=20)
THREADS = dict(first=1000, second=2000, third=3000)
PLUGINS = dict(alpha=100, beta=200)
TAIL = dict(prologue=0, leaf=12567, epilogue=20)
# The C library and perf itself are not in the corpus, so some files have missing code.
TRUTH = {
    'per-thread': (CALLS, set()),
    'threads': (THREADS, set()),
    'threads-vhe': (THREADS, set()),
    'system-wide': (CALLS, {'missing-code'}),
    'fork-exec': (dict(before_fork=100, in_child=200, after_exec=300, after_wait=400), set()),
    'dlopen': (PLUGINS, {'missing-code'}),
    'dlopen-no-pause': (PLUGINS, {'missing-code'}),
    'filter': (dict(prologue=0, leaf=1000, sometimes=0, epilogue=0), set()),
    'snapshot': (TAIL, {'wrapped', 'unsynchronised'}),
    'wrapped': (TAIL, {'wrapped', 'unsynchronised'}),
    'compressed': (CALLS, set()),
    'pipe': (CALLS, set()),
    'silent-race': (dict(first=1000, second=2000, third=2500), {'driver-race'}),
}


def recording(name):
    return corpus(f'perf/{name}.data'), '--symfs', corpus('perf/symfs')


@pytest.mark.parametrize('engine', ['opencsd', 'block'])
@pytest.mark.parametrize('name', TRUTH)
def test_calls_and_gaps(name, engine):
    report = profile(*recording(name), '--engine', engine, '--verify')
    expected_calls, expected_gaps = TRUTH[name]
    assert {function: calls(report).get(function, 0) for function in expected_calls} == expected_calls
    assert gap_causes(report) == expected_gaps
    assert report['complete'] == (not expected_gaps)


@pytest.mark.parametrize('name', ['threads', 'threads-vhe'])
def test_each_thread_is_credited_with_its_own_calls(name):
    events = list(map(json.loads, cstrace('decode', '--format', 'jsonl', *recording(name)).stdout.splitlines()))
    for function in THREADS:
        assert len({event['tid'] for event in events if event.get('function') == function}) == 1


def test_require_complete_fails_only_on_gaps():
    cstrace('profile', '--require-complete', *recording('per-thread'))
    assert 'wrapped' in cstrace('profile', '--require-complete', *recording('wrapped'), status=1).stderr


def test_missing_binaries_are_named():
    assert '/opt/corpus/calls' in cstrace('profile', corpus('perf/per-thread.data'), status=2).stderr
