"""`cstrace gdb`. The expected frames follow from the programs' sources."""
import json
import random
import re
import subprocess

import pytest

from gdb_support import debug, functions_in
from recordings import ENVIRONMENT, bare_metal_trace, from_board, line_of, program, recording
from support import CSTRACE, ROOT, corpus, cstrace, run, tool

CRASH = str(ROOT / 'samples/crash.c')


def record_crash(folder, *arguments):
    cstrace('record', '--emulate', '--', program(CRASH, '-O2'), *arguments, cwd=folder, env=ENVIRONMENT, status=None)
    return folder / 'perf.data'


@pytest.fixture(scope='module')
def crash(tmp_path_factory):
    return record_crash(tmp_path_factory.mktemp('crash'))


def position_in(text):
    return int(re.search(r'before instruction ([\d,]+)', text)[1].replace(',', ''))


def test_from_a_crash_to_its_cause(crash):
    start, at_crash, _, _, at_cause, _, main = debug(crash, 'bt', 'break expire', 'reverse-continue', 'bt', 'thread 1',
                                                     'bt')
    assert 'ends in a data fault' in start and f'crash.c:{line_of(CRASH, "// the crash")}' in start
    assert functions_in(at_crash)[:2] == ['count', 'serve']
    assert functions_in(at_cause)[:3] == ['expire', 'check_timeout', 'serve']
    assert functions_in(main)[-1] == 'main'


def test_it_starts_in_the_thread_that_aborted(tmp_path):
    start, backtrace = debug(record_crash(tmp_path, 'abort'), 'bt')
    assert 'ends in a call of abort' in start
    assert functions_in(backtrace)[1:5] == ['raise', 'abort', 'count', 'serve']


def test_it_starts_in_the_thread_that_called_a_null_pointer(tmp_path):
    _, backtrace = debug(record_crash(tmp_path, 'call'), 'bt')
    assert functions_in(backtrace)[:2] == ['count', 'serve']


def test_no_value_is_made_up():
    trace = recording(program('walked.c', '-O0', '-Wl,-z,now'))
    *_, local, address, variable, register, stack, _, finish, returned, code, write = debug(
        trace, 'break search', 'reverse-continue', 'info locals', 'print &count', 'print sink', 'print $x0',
        'print $sp', 'delete', 'finish', 'print $', 'x/i $pc', 'print sink = 1')
    assert 'values = <error reading variable' in local
    assert all('<unavailable>' in each for each in (address, register, stack, returned))
    assert 'Cannot access memory' in variable and 'Cannot access memory' in write
    assert not re.search(r'Value returned is \$\d+ = \d', finish)
    assert re.search(r'<descend\+\d+>:\s+\w', code)


@pytest.mark.parametrize('start, steps, landing', [('jumper', 2, 'setjmp(retry)'), ('catcher', 1, 'catch (...)')])
def test_next_stops_where_longjmp_or_an_exception_lands(start, steps, landing):
    trace = recording(program('stacks.cpp', '-O0'))
    *_, stop, backtrace = debug(trace, 'monitor goto begin', f'tbreak {start}', 'continue', *['next'] * steps, 'bt')
    assert 'did not return to its caller' in stop and landing in stop
    assert functions_in(backtrace) == [start, 'main']


def test_a_step_passes_over_an_interrupt_unless_asked(tmp_path):
    trace = bare_metal_trace(tmp_path / 'trace.bin', interrupted=True)
    _, _, _, over, _, back, _, _, inside = debug(
        trace, 'monitor goto 3', 'stepi', 'x/i $pc', 'reverse-stepi', 'x/i $pc', 'monitor step-into-handlers on',
        'stepi', 'bt')
    assert '0x1010' in over and '0x100c' in back
    assert functions_in(inside) == ['vector', '<signal handler called>', 'work', 'main']


def is_at_history_end(text):
    """In the words of GDB 13 or 16."""
    return 'No more reverse-execution history' in text or 'Reached end of recorded history' in text


def test_a_recording_from_the_board_with_its_start_overwritten():
    _, _, first, _, in_main, _, _, in_leaf = debug(
        from_board('snapshot'), 'set backtrace past-main', 'reverse-continue', 'tbreak sometimes', 'continue',
        'tbreak leaf', 'continue', 'bt')
    assert is_at_history_end(first) and 'the trace has a gap' in first
    assert 'sometimes ()' in in_main
    assert functions_in(in_leaf) == ['leaf', 'main', '_start']  # as the return from main shows


def test_each_thread_of_a_board_recording_moves_alone():
    _, _, *threads = debug(from_board('threads'), 'break second', 'thread apply 2 reverse-continue',
                           'thread apply 3 reverse-continue')
    assert is_at_history_end(threads[0])
    assert 'Breakpoint 1, second ()' in threads[1]


def test_a_gap_stops_execution_and_says_why():
    _, stop, _, whole = debug(from_board('dlopen'), 'reverse-continue', 'monitor stop-at-gaps off', 'reverse-continue')
    assert re.search(r'Crossed a gap in the trace \(missing-code, /lib/\S+: not found', stop)
    assert 'Crossed' not in whole and is_at_history_end(whole)


def test_breakpoints_in_two_libraries_that_had_one_address():
    _, _, _, *stops = debug(from_board('dlopen'), 'monitor stop-at-gaps off', 'break run', 'reverse-continue',
                            'reverse-continue', 'continue')
    assert [re.search(r'Breakpoint 1, run \(\) at src/(\w+)', stop)[1] for stop in stops] == [
        'libbeta', 'libalpha', 'libbeta']


def test_a_pending_breakpoint_is_hit_in_a_library_that_was_replaced():
    *_, stop = debug(from_board('dlopen'), 'monitor stop-at-gaps off', 'set breakpoint pending on', 'break alpha',
                     'reverse-continue')
    assert 'Breakpoint 1, alpha ()' in stop


def test_what_ran_before_an_exec_has_the_old_programs_frames():
    *_, stop, backtrace = debug((*from_board('fork-exec'), '--tid', '212'), 'set breakpoint pending on',
                                'break in_child', 'reverse-continue', 'bt')
    assert 'in_child ()' in stop and 'src/spawn.c' in backtrace and 'spawned.c' not in backtrace


def test_monitor_commands_follow_thread_apply():
    _, moved = debug(from_board('threads'), 'thread apply 2 3 monitor goto 10')
    assert re.findall(r'Thread (\d+) is before instruction 10 ', moved) == ['183', '184']


def test_positions_in_a_snapshot_from_silicon_are_those_of_decode():
    snapshot = corpus('snapshots/bugfix-exact-match')
    events = cstrace('decode', snapshot, '--format', 'jsonl', '--instructions', '5000000..5000000').stdout
    [address] = [event['start'] for event in map(json.loads, events.splitlines()) if event['type'] == 'run']
    start, _, pc, backtrace, _, after = debug(snapshot, 'monitor goto 5,000,000', 'print/x $pc', 'bt', 'finish', 'bt')
    assert 'after instruction 7,581,461' in start  # as OpenCSD counts them
    assert int(pc.split()[-1], 16) == int(address, 16)
    assert functions_in(backtrace)[-1] == '<unknown callers>'
    assert re.findall(r'0x\w+', after) == re.findall(r'0x\w+', backtrace)[1:]


# The block engine's runs reach the call stack only in outline, and OpenCSD's one by one.
@pytest.mark.parametrize('source', ['GCC, from silicon', 'stacks.cpp'])
def test_both_engines_give_the_same_stacks(source):
    is_sample = source == 'stacks.cpp'
    trace = recording(program(source, '-O2'), '900') if is_sample else corpus('snapshots/bugfix-exact-match')
    total = int(re.search(r'after instruction ([\d,]+)', debug(trace)[0])[1].replace(',', ''))
    numbers = sorted(random.Random(1).sample(range(total - (50_000 if is_sample else 1_000_000), total), 30))
    commands = [command for number in numbers for command in (f'monitor goto {number}', 'bt 40')]
    stacks = [[re.sub(r' from \S+', '', text) for text in debug((trace, '--engine', engine), *commands)[1:]]
              for engine in ('block', 'opencsd')]
    assert stacks[0] == stacks[1]
    assert [position_in(text) for text in stacks[0][::2]] == numbers
    assert sum(len(functions_in(text)) > 3 for text in stacks[0]) > 15


def test_every_call_is_found_in_a_trace_of_many_stretches():
    trace = recording(program('walked.c', '-O2', '-DROUNDS=20000'))
    assert trace.stat().st_size > 3 << 20
    *_, backwards, stack, _, _, forwards = debug(
        trace, 'break milestone', 'ignore 1 19', 'reverse-continue', 'bt', 'ignore 1 100', 'continue',
        'info breakpoints')
    assert 'Breakpoint 1, milestone' in backwards and functions_in(stack) == ['milestone', 'walk', 'main']
    assert 'already hit 39 times' in forwards


def test_going_to_a_time(tmp_path):
    trace = bare_metal_trace(tmp_path / 'trace.bin', interrupted=False, ticks=(100, 200, 300))
    _, call, late = debug(trace, 'monitor goto-time 150', 'monitor goto-time 301')
    assert position_in(call) == 3 and 'after timestamp 200' in call
    assert 'no instruction after such a timestamp' in late


def test_gdb_can_start_the_server_itself(crash):
    done = run(tool('gdb-multiarch'), '-nx', '-batch', '-ex', 'set sysroot', '-ex',
               f'target remote | {CSTRACE} gdb --stdio {crash}', '-ex', 'bt')
    assert functions_in(done.stdout)[:2] == ['count', 'serve']


def packet(payload):
    return b'$%s#%02x' % (payload, sum(payload) & 0xff)


def replies_to(trace, stream):
    done = subprocess.run([CSTRACE, 'gdb', '--stdio', trace], input=stream, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return re.findall(rb'\$([^#]*)#..', done.stdout)


def test_a_malformed_packet_gets_an_error_reply(crash):
    malformed = b'''m m10 mzz,4 m10,4x mfffffffffffffffff,4 p p999 Z0,10 Z Hg Hgfffff Hx1 T vCont vCont; vCont;x
        vCont;s: vCont;r10 c10 bx qRcmd,1 qRcmd,zz qXfer:features qXfer:features:read:target.xml:0 G00'''.split()
    malformed.append(b'x' * 100_000)
    stream = b''.join(map(packet, [*malformed, b'QStartNoAckMode'])) + b'$g#00' + packet(b'?')
    *errors, ok, bad_checksum, stop = replies_to(crash, stream)
    assert errors == [b'E01'] * len(malformed)
    assert (ok, bad_checksum, stop[:3]) == (b'OK', b'E01', b'T05')


def test_damaged_packets_never_end_the_server(crash):
    choose = random.Random(1)
    valid = b'''m5500000960,8 p20 Z0,5500000960,4 vCont;r10,20:0 bs bc Hg0 qRcmd,676f746f2031 qXfer:threads:read::0,fff
        qXfer:auxv:read::ffffffffffffffff,ffffffffffffffff'''.split()
    damaged = [bytes(choose.choice(b'0f-,:;\0\xff') if choose.random() < 0.15 else byte for byte in payload)
               for payload in valid * 50]
    assert replies_to(crash, b''.join(map(packet, [*damaged, b'?'])))[-1].startswith(b'T05')


def test_refusals(crash):
    assert 'install gdb-multiarch' in cstrace('gdb', crash, env={'PATH': '/nowhere'}, status=2).stderr
    assert 'has no thread 1;' in cstrace('gdb', '--stdio', crash, '--tid', 1, status=2).stderr
    assert 'AArch32' in cstrace('gdb', '--stdio', corpus('snapshots/TC2'), status=2).stderr
    assert 'numbered 1 to' in debug(crash, 'monitor goto 0')[1]
