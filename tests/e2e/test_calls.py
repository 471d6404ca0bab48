"""Call trees, inclusive counts, folded stacks and timelines."""
import collections
import json
import re

import pytest

from recordings import PROGRAMS, TAKEN, TRACE_ON, address, bare_metal_trace, from_board, program, raw_trace, recording
from support import corpus, cstrace, profile

OWN_FUNCTIONS = {'main', *re.findall(r'^TRACED \w+ (\w+)', (PROGRAMS / 'stacks.cpp').read_text(), re.M)}

# From the source of stacks.cpp. Tail calls that come round to the same function are calls of one frame.
KNOWN_TREE = '''\
1 main
  1 recurse
    1 recurse
      1 recurse
        1 leaf
  1 tail_first
    1 tail_second (tail call)
      1 leaf (tail call)
  51 is_even
    50 is_odd (tail call)
  1 signalled
    1 on_signal (signal)
      1 leaf
    1 after_signal
  1 jumper
    1 jumper
      1 jumper
    1 after_jump
  1 catcher
    1 thrower
      1 thrower
        1 clean_up
      1 clean_up
    1 after_catch
  1 finish
'''


@pytest.fixture(scope='module')
def trace():
    return recording(program('stacks.cpp', '-O2', '-static'))


def tree_rows(text):
    """Each row as (total, self, calls, level, name)."""
    found, column = [], 0
    for line in text.splitlines():
        if line.endswith('  function'):
            column = line.index('function')
        elif counts := re.match(r' +([\d,]+) +([\d,]+) +([\d,-]+) ', line):
            found.append((*counts.groups(), *re.match('( *)(.*)', line[column:]).groups()))
    return [(int(total.replace(',', '')), int(own.replace(',', '')), calls, len(indent) // 2, ' '.join(name.split()))
            for total, own, calls, indent, name in found]


def outline(*arguments, only=None):
    """The calls and names of a tree, less the rows of functions that are not in `only`."""
    lines, levels = [], []
    for _, _, calls, level, name in tree_rows(cstrace('decode', '--calls', *arguments).stdout):
        levels = [outer for outer in levels if outer < level]
        if only is None or name.split()[0] in only:
            lines.append(f'{"  " * len(levels)}{calls} {name}\n')
            levels.append(level)
    return ''.join(lines)


def folded(*arguments):
    lines = cstrace('profile', '--format', 'folded', *arguments).stdout.splitlines()
    stacks = {tuple(line.rpartition(' ')[0].split(';')): int(line.rpartition(' ')[2]) for line in lines}
    assert len(stacks) == len(lines)
    return stacks


def slices(*arguments):
    """The timeline's slices as (tid, stack, start, end) in nanoseconds, its gaps and its track names."""
    events = json.loads(cstrace('decode', '--format', 'perfetto', *arguments).stdout)['traceEvents']
    stacks, latest, found = collections.defaultdict(list), {}, []
    for event in events:
        if event['ph'] == 'M':
            continue
        tid, time = event['tid'], round(event['ts'] * 1000)
        assert time >= latest.get(tid, 0)
        latest[tid] = time
        if event['ph'] == 'B':
            stacks[tid].append((event['name'], time))
        elif event['ph'] == 'E':
            assert event['name'] == stacks[tid][-1][0] and event['cat']  # Chrome's DevTools need both
            found.append((tid, tuple(name for name, _ in stacks[tid]), stacks[tid].pop()[1], time))
    assert not any(stacks.values())
    return (found, [event['name'] for event in events if event['ph'] == 'i'],
            [event['args']['name'] for event in events if event.get('name') == 'thread_name'])


@pytest.mark.parametrize('flags', [('-static',), ('-pie',)])
def test_the_tree_survives_every_way_of_leaving_a_function(flags):
    trace = recording(program('stacks.cpp', '-O2', *flags))
    assert outline(trace, '--function', 'main', only=OWN_FUNCTIONS) == KNOWN_TREE


def test_a_library_function_hangs_below_its_caller_and_not_its_stub():
    stacks = folded(recording(program('stacks.cpp', '-O2', '-pie')))
    assert {stack[-2] for stack in stacks if stack[-1] == '__cxa_throw'} == {'thrower'}


def test_a_trace_that_starts_in_the_middle_finds_its_callers():
    assert re.fullmatch(r'- _start\n  - main\n    12,567 leaf\n    3,14\d sometimes\n    20 epilogue\n',
                        outline(*from_board('wrapped')))


def test_a_filter_does_not_deepen_the_stack():
    assert outline(*from_board('filter')) == '1,000 leaf\n'


def test_each_thread_and_program_has_its_own_stack():
    assert outline(*from_board('threads'), '--function', 'worker') == (
        '1 worker\n  1,000 first\n1 worker\n  2,000 second\n1 worker\n  3,000 third\n')
    assert outline(*from_board('fork-exec')).endswith(
        '- main\n  200 in_child\n1 _start\n  1 main\n    300 after_exec\n')


def test_a_traced_interrupt_handler_hangs_below_what_it_interrupted(tmp_path):
    assert outline(*bare_metal_trace(tmp_path / 'trace', interrupted=True)) == (
        '1 main\n  1 work\n    1 vector (exception)\n      1 acknowledge\n')


def test_stacks_start_afresh_after_a_gap():
    assert ('plugins', '_init') in folded(*from_board('dlopen'))  # which the missing loader calls, below dlopen


def test_a_narrowed_tree_keeps_whole_stacks(trace):
    assert outline(trace, '--function', 'main', '--depth', '1') == '1 main\n'
    last = tree_rows(cstrace('decode', '--calls', trace, '--last', '1').stdout)
    assert [(total, level) for total, _, _, level, _ in last] == [(1, level) for level in range(len(last))]
    assert (last[0][4], last[-1][4].lower()) == ('_start', '_exit')


@pytest.mark.parametrize('options', [(), ('--function', 'main'), ('--function', 'leaf'), ('--last', '5000')])
def test_a_tree_of_limited_depth_is_the_top_of_the_whole_one(trace, options):
    for arguments in (trace,), from_board('wrapped'):
        whole, top = (tree_rows(cstrace('decode', '--calls', *arguments, *options, *depth).stdout)
                      for depth in ((), ('--depth', '2')))
        assert top == [row for row in whole if row[3] < 2]


def test_a_function_that_only_a_return_reveals_is_a_root_too():
    assert re.fullmatch(r'- main\n  12,567 leaf\n  3,14\d sometimes\n  20 epilogue\n',
                        outline(*from_board('wrapped'), '--function', 'main'))


def test_recursion_beyond_the_limit_is_counted_together():
    deep = recording(program('stacks.cpp', '-O2', '-static'), '3000')
    assert 'more than 1024 calls deep' in cstrace('profile', '--calls', deep).stderr
    stacks = folded(deep)
    assert max(stacks, key=len)[1025:] == ('[deeper than 1024 calls]',)
    assert [stack[-2] for stack in stacks if stack[-1] == 'finish'] == ['main']


def test_folded_stacks_add_up_to_the_profile(trace):
    report, stacks = profile(trace), folded(trace)
    assert sum(stacks.values()) == report['instructions']
    for function in report['binaries'][0]['functions']:
        if function['name'] in OWN_FUNCTIONS:
            assert sum(n for stack, n in stacks.items() if stack[-1] == function['name']) == function['instructions']
    assert folded(trace, trace) == {stack: 2 * count for stack, count in stacks.items()}


def test_inclusive_counts_count_recursion_once(trace):
    functions = {function['name']: function for function in profile(trace, '--calls')['binaries'][0]['functions']}
    one_leaf = functions['leaf']['instructions'] // 3
    assert functions['recurse']['inclusive'] == functions['recurse']['instructions'] + one_leaf
    assert {arc['name']: arc['calls'] for arc in functions['recurse']['callers']} == {'main': 1, 'recurse': 2}
    assert {arc['name']: arc['inclusive'] for arc in functions['leaf']['callers']} == dict.fromkeys(
        ['recurse', 'tail_second', 'on_signal'], one_leaf)
    text = cstrace('profile', '--calls', '--top', '0', trace).stdout
    assert re.search(r' 3  recurse in stacks\n.* 1    called by main\n', text)


def test_callers_and_callees_agree_with_the_stacks(trace):
    for arguments in (trace,), from_board('wrapped'), from_board('threads'):
        functions, arcs = collections.Counter(), collections.Counter()
        for (_, *stack), count in folded(*arguments).items():
            functions.update(dict.fromkeys(stack, count))
            arcs.update(dict.fromkeys(zip(stack, stack[1:]), count))
        for function in profile(*arguments, '--calls')['binaries'][0]['functions']:
            name = function['name']
            if name in OWN_FUNCTIONS or arguments != (trace,):
                assert function['inclusive'] == functions[name]
                assert {arc['name']: arc['inclusive'] for arc in function['callers']} == {
                    caller: count for (caller, callee), count in arcs.items() if callee == name}


def test_a_timeline_without_time_counts_instructions_and_says_so(trace):
    found, gaps, tracks = slices(trace)
    assert (gaps, tracks) == ([], ['stacks [1 ns = 1 instruction]'])
    [main] = [end - start for _, stack, start, end in found if stack[-1] == 'main']
    assert main == sum(count for stack, count in folded(trace).items() if 'main' in stack)
    narrowed, _, _ = slices(trace, '--function', 'tail_first', '--depth', '2')
    assert [stack for _, stack, _, _ in narrowed] == [('tail_first', 'tail_second'), ('tail_first',)]


def test_a_timeline_follows_timestamps():
    timed = recording(program('stacks.cpp', '-O2', '-static'), options=('--timestamps',))
    events = map(json.loads, cstrace('decode', '--format', 'jsonl', '--engine', 'block', timed).stdout.splitlines())
    number, times = 0, []
    for event in events:
        number += event['instructions'] if event['type'] == 'run' else 0
        if event['type'] == 'timestamp':
            times.append((number, event.get('nanoseconds', event['ticks'])))
    timed_slices, _, tracks = slices(timed)
    assert 'instruction' not in tracks[0]
    [(_, _, start, _)] = [found for found in timed_slices if found[1][-1] == 'finish']
    at = int(cstrace('decode', timed, '--function', 'finish', '--engine', 'block').stdout.splitlines()[1].split()[0])
    assert max(time for n, time in times if n < at) <= start <= min(time for n, time in times if n >= at)


def test_a_timeline_has_a_track_a_thread_and_marks_gaps():
    found, _, tracks = slices(*from_board('threads'))
    assert len(tracks) == 4
    innermost = collections.Counter(tid for tid, stack, _, _ in found if len(stack) == 3 and 'off CPU' not in stack[2])
    assert sorted(innermost.values()) == [1000, 2000, 3000]
    found, gaps, _ = slices(*from_board('wrapped'))
    assert gaps and sum(stack == ('_start', 'main', 'leaf') for _, stack, _, _ in found) == 12567


@pytest.mark.parametrize('name', ['juno_r1_1', 'TC2', 'Snowball', 'bugfix-exact-match'])
def test_traces_from_silicon_nest_and_add_up(name):
    snapshot = corpus('snapshots') / name
    assert sum(folded(snapshot).values()) == profile(snapshot)['instructions']
    assert slices(snapshot, '--last', '20000')[0]


def test_a_task_keeps_its_stack_when_tracing_stops_for_a_switch(tmp_path):
    packets = (TAKEN * 3 + TRACE_ON + address(0x102c) + TAKEN + address(0x1024) + TAKEN + address(0x1014) + TAKEN
               + address(0x1004) + TAKEN * 2)
    folded = cstrace('profile', *raw_trace(tmp_path / 'trace.bin', 'switched.S', packets), '--format', 'folded').stdout
    assert set(folded.splitlines()) == {
        'main 2', 'main;__schedule 2', 'main;__schedule;stop_tracing 1', 'main;__schedule;start_tracing 1',
        'main;__schedule;finish_switch 1', 'main;afterwards 1'}
