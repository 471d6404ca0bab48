"""cstrace diff."""
import json
import os
import re

import pytest

from recordings import bare_metal_trace, from_board, line_of, program, recording
from support import corpus, cstrace


@pytest.fixture(scope='module')
def binary():
    return program('counted.c', '-O1', '-static')


def test_it_names_the_if_that_parted_two_runs(binary):
    text = cstrace('diff', recording(binary, 'n', 'n'), recording(binary, 'y', 'n'), status=1).stdout
    line = line_of('counted.c', 'part here')
    assert re.search(rf'part at decide\+0x\w+ \(counted\.c:{line}\)\n.*if \(first == ', text)
    assert 'takes the branch' in text and 'does not take the branch' in text
    assert re.search(rf'#0  decide.*\n  #1  main\+0x\w+ \(counted\.c:{line_of("counted.c", "decide(argv")}\)', text)
    assert re.search(r'cmp .*\n.* b\.\w+ .*taken\n\nFunctions', text)
    assert re.search(r'^ +\+(\d+) +0 +\1 +0 +1  counted  extra$', text, re.M)


def test_it_names_an_indirect_branch_and_both_its_targets(binary):
    text = cstrace('diff', recording(binary, 'n', 'n'), recording(binary, 'n', 'y'), status=1).stdout
    assert f'(counted.c:{line_of("counted.c", "or here")})\n' in text
    assert re.search(r'A goes to usual_handler .*\n  B goes to other_handler ', text)


def test_a_run_is_the_same_as_itself(binary):
    trace = recording(binary, 'n', 'n')
    assert 'The runs took the same path, in 1 thread.' in cstrace('diff', trace, trace).stdout
    assert 'in 4 threads' in cstrace('diff', corpus('perf/threads.data'), *from_board('threads')).stdout
    assert 'outside their gaps' in cstrace('diff', corpus('perf/wrapped.data'), *from_board('wrapped')).stdout


def test_load_addresses_do_not_matter(tmp_path):
    binary = program('counted.c', '-O1', '-pie')
    starts = set()
    for name, space in ('a', '4G'), ('b', '64G'):
        environment = {**os.environ, 'QEMU_RESERVED_VA': space}
        cstrace('record', '--emulate', '-o', tmp_path / name, '--', binary, env=environment)
        events = cstrace('decode', tmp_path / name, '--format', 'jsonl', '--function', 'main').stdout.splitlines()
        starts.add(json.loads(events[1])['start'])
    assert len(starts) == 2
    cstrace('diff', tmp_path / 'a', tmp_path / 'b', '--binary', 'counted')


def test_binary_leaves_out_differences_elsewhere():
    binary = program('stacks.cpp', '-O2', '-pie')
    traces = recording(binary, '3'), recording(binary, '03')
    assert 'part at' in cstrace('diff', *traces, status=1).stdout
    cstrace('diff', *traces, '--binary', 'stacks')
    assert 'did you mean stacks?' in cstrace('diff', *traces, '--binary', 'stack', status=2).stderr


def test_interrupts_do_not_matter(tmp_path):
    quiet, *_ = bare_metal_trace(tmp_path / 'quiet', interrupted=False)
    text = cstrace('diff', quiet, *bare_metal_trace(tmp_path / 'interrupted', interrupted=True)).stdout
    assert re.findall(r'(\d+) instructions', text) == ['6', '9']


def test_threads_pair_up_in_order_of_creation_whatever_their_cpus():
    assert 'same path, in 4 threads' in cstrace('diff', corpus('perf/threads.data'), *from_board('threads-vhe')).stdout


def test_a_gap_stops_the_comparison():
    text = cstrace('diff', corpus('perf/per-thread.data'), *from_board('wrapped'), status=1).stdout
    assert 'A gap stops the comparison' in text and 'The gap is in B' in text and 'part at' not in text


def test_different_builds_are_refused(binary):
    other = recording(program('counted.c', '-O2', '-static'))
    assert 'different builds' in cstrace('diff', recording(binary), other, status=2).stderr
    assert 'two traces' in cstrace('diff', other, status=2).stderr
