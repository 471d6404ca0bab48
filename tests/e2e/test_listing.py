"""cstrace decode: the listing, its events and how they are narrowed."""
import json
import os
import pty
import re
import signal
import subprocess

import pytest

from recordings import from_board, line_of, program, recording
from support import CSTRACE, corpus, cstrace, profile, run, tool


@pytest.fixture(scope='module')
def binary():
    return program('counted.c', '-O1', '-static')


@pytest.fixture(scope='module')
def trace(binary):
    return recording(binary)


def rows(*arguments):
    """The columns of each numbered line: number, thread, binary, address, and the rest."""
    lines = cstrace('decode', *arguments).stdout.splitlines()
    return [line.split(None, 4) for line in lines if re.match(r' *\d+ ', line)]


def events(*arguments):
    return [json.loads(line) for line in cstrace('decode', '--format', 'jsonl', *arguments).stdout.splitlines()]


def test_each_instruction_has_its_own_numbered_line(trace):
    listing = rows(trace, '--disasm')
    assert [int(row[0]) for row in listing] == list(range(1, profile(trace)['instructions'] + 1))
    assert listing == rows(trace, '--disasm', '--engine', 'block')


def test_a_function_reads_as_objdump_shows_it(binary, trace):
    dump = run(tool('aarch64-linux-gnu-objdump'), '--disassemble=rare', '--no-show-raw-insn', binary).stdout
    addresses = re.findall(r'^ +([0-9a-f]+):\t', dump, re.M)
    listing = rows(trace, '--disasm', '--function', 'rare')
    assert [row[3] for row in listing] == addresses * 100
    assert listing[0][2] == 'counted' and re.match(r'rare +adrp ', listing[0][4])
    assert re.fullmatch(r'rare\+0x\w+ +ret +taken -> work\+0x\w+', listing[-1][4])


def test_branches_name_their_targets_and_say_how_they_went(trace):
    text = cstrace('decode', trace, '--disasm', '--function', 'work').stdout
    assert len(re.findall(r'bl +0x\w+ <rare> +taken$', text, re.M)) == 100
    assert len(re.findall(r'blr +x\d+ +taken -> other_handler$', text, re.M)) == 250
    assert re.search(r'b\.\w+ +0x\w+ <work\+0x\w+> +not taken$', text, re.M)
    assert cstrace('decode', trace, '--function', 'work').stdout.count('call  taken -> common\n') == 900


def test_source_lines_come_between_the_instructions(trace):
    text = cstrace('decode', trace, '--disasm', '--source', '--function', 'rare').stdout
    assert f'counted.c:{line_of("counted.c", "void rare")}  TRACED void rare(void) {{ sink = 2; }}\n' in text


def test_exceptions_and_gaps_show_in_place(trace):
    assert cstrace('decode', trace).stdout.splitlines()[-1].startswith('-- exception: system call, to return to _')
    assert cstrace('decode', *from_board('wrapped')).stdout.startswith('-- gap: wrapped: tmc_etf0\n')
    assert re.search(r'^-- gap: missing-code: /lib/libc.so.6 \(\d+ times\)$',
                     cstrace('decode', *from_board('dlopen')).stdout, re.M)


def test_times_and_cycles_show_in_place(binary):
    timed = recording(binary, options=('--timestamps',))
    assert re.search(r'^-- time: \d', cstrace('decode', timed).stdout, re.M)
    snapshot = corpus('snapshots/TC2')
    shown = re.findall(r'^-- ([\d,]+) cycles?$', cstrace('decode', snapshot).stdout, re.M)
    elapsed = sum(event['elapsed'] for event in events(snapshot) if event['type'] == 'cycles')
    assert sum(int(number.replace(',', '')) for number in shown) == elapsed > 0


@pytest.mark.parametrize('options, part', [
    (['--last', '201'], slice(-201, None)),
    (['--instructions', '1,002..1003'], slice(1001, 1003)),
    (['--instructions', '..3'], slice(3)),
    (['--instructions', '7'], slice(6, 7)),
    (['--instructions', '..5000', '--last', '2'], slice(4998, 5000)),
])
def test_narrowing_cuts_at_the_very_instruction(trace, options, part):
    assert rows(trace, '--disasm', *options) == rows(trace, '--disasm')[part]


def test_narrowing_cuts_thumb_code_too():
    arguments = corpus('snapshots/trace_cov_a15'), '--disasm'
    whole = [row[:4] for row in rows(*arguments)]
    for first in range(20, 30):
        part = rows(*arguments, '--instructions', f'{first}..{first + 1}')
        assert [row[:4] for row in part] == whole[first - 1:first + 1]


def test_narrowing_by_thread_cpu_and_binary():
    runs = [event for event in events(*from_board('threads')) if event['type'] == 'run']
    for field in 'tid', 'cpu':
        wanted = next(event[field] for event in runs if event.get('function') == 'third')
        narrowed = [event for event in events(*from_board('threads'), f'--{field}', wanted) if event['type'] == 'run']
        assert narrowed == [event for event in runs if event[field] == wanted] != runs
    assert {row[2] for row in rows(*from_board('dlopen'), '--binary', 'libbeta.so')} == {'libbeta.so'}


def test_events_follow_one_another(trace):
    expected = None
    for event in events(trace):
        if event['type'] == 'target':
            expected = event['address']
        elif event['type'] == 'run':
            assert expected in (None, event['start'])
            assert int(event['end'], 16) - int(event['start'], 16) == 4 * event['instructions']
            expected = event.get('target', 'a target event') if event['taken'] else event['end']


def test_packets_need_no_binary():
    text = cstrace('decode', '--packets', corpus('perf/per-thread.data')).stdout
    assert 'I_ASYNC' in text and 'I_ATOM' in text
    assert events('--packets', corpus('perf/per-thread.data'))[0]['bytes'] == '00' * 11 + '80'
    assert 'could not start tracing' in cstrace('decode', '--packets', corpus('perf/empty.data'), status=2).stderr


@pytest.mark.parametrize('options, message', [
    (['--function', 'comon'], 'did you mean common?'),
    (['--function', 'work', '--function', 'rar', '--calls'], 'did you mean rare?'),
    (['--tid', '1'], '(counted): '),
    (['--binary', 'other'], 'these ran: counted'),
    (['--instructions', '999999999..'], 'select none of the instructions'),
    (['--instructions', '5..2'], 'is no range'),
    (['--calls', '--disasm'], 'do not go with'),
    (['--depth', '2'], '--depth needs --calls'),
])
def test_a_request_that_shows_nothing_says_why(trace, options, message):
    assert message in cstrace('decode', trace, *options, status=2).stderr


@pytest.mark.parametrize('command', ['decode', 'decode --calls', 'profile', 'profile --format folded', 'coverage',
                                     'info', 'archive'])
def test_a_mistyped_binary_is_not_hidden_by_a_right_one(trace, command, tmp_path):
    done = cstrace(*command.split(), trace, '--binary', 'counted', '--binary', 'countd', '-o', tmp_path / 'out',
                   status=2)
    assert 'did you mean counted?' in done.stderr
    assert not (tmp_path / 'out').exists()


def test_it_stops_quietly_when_its_reader_does(trace):
    command = [CSTRACE, 'decode', '--disasm', trace]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b'', -signal.SIGPIPE)


def test_colour_is_only_for_a_terminal(trace):
    assert '\x1b' not in cstrace('decode', trace, '--last', '5').stdout
    reader, terminal = pty.openpty()
    environment = {name: value for name, value in os.environ.items() if name != 'NO_COLOR'}
    subprocess.run([CSTRACE, 'decode', trace, '--last', '5'], stdout=terminal, env=environment, check=True)
    assert b'\x1b[' in os.read(reader, 4096)
    os.close(reader)
    os.close(terminal)
