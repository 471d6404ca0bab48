"""`import cstrace`, against QEMU's own counts and the command."""
import ast
import json
import pickle
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas
import pytest

from python_support import PACKAGES, module, python
from qemu_truth import place_finder, record_and_count
from recordings import bare_metal_trace, from_board
from support import ROOT, corpus, cross_compile, cstrace, profile

FORMATS = ROOT / 'tests/formats'
TINY = FORMATS / '0.1/tiny.cstrace'
DEMO = ROOT / 'samples/demo.c'


@pytest.fixture(scope='module')
def mix(tmp_path_factory):
    """Several pieces of trace, through a program and its libraries, with QEMU's count of each instruction."""
    folder = tmp_path_factory.mktemp('mix')
    program = cross_compile(folder / 'mix', '-O1', ROOT / 'samples/mix.c')
    _, truth = record_and_count(folder / 'perf.data', program, 1)
    return folder / 'perf.data', truth


@pytest.fixture(scope='module')
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp('demo')
    cstrace('record', '--emulate', '--timestamps', '--', cross_compile(folder / 'demo', DEMO), cwd=folder)
    return folder / 'perf.data'


def by_instruction(binaries, ranges):
    places, counts = [place_finder(binary.path) for binary in binaries], Counter()
    for binary, start, end, count in ranges:
        for address in range(start, end, 4):
            counts[places[binary](address)] += count
    return counts


def test_counts_equal_qemus(mix):
    counts = module.open(mix[0]).profile()
    assert counts.complete and counts.emulated and not counts.filtered
    assert counts.instructions == mix[1].total()
    assert by_instruction(counts.binaries, counts.ranges.tolist()) == mix[1]


def test_runs_add_up_to_qemus_counts_in_pandas(mix):
    trace = module.open(mix[0])
    sizes = [pandas.DataFrame(runs).value_counts(['binary', 'start', 'size']) for runs in trace.runs()]
    assert len(sizes) > 1
    ranges = [(binary, start, start + size, count) for each in sizes for (binary, start, size), count in each.items()]
    assert by_instruction(trace.profile().binaries, ranges) == mix[1]


def test_tables_hold_what_the_command_writes(mix):
    counts, report = module.open(mix[0]).profile(), profile(mix[0])
    assert counts.to_json() == cstrace('profile', '--format', 'json', mix[0]).stdout
    paths = [binary.path for binary in counts.binaries]
    kinds = {'jump': module.JUMP, 'call': module.CALL, 'return': module.RETURN}

    def rows(table):
        return [(index, row) for index, binary in enumerate(report['binaries']) for row in binary[table]]

    assert counts.edges.tolist() == [
        (index, paths.index(row.get('to_binary', paths[index])), int(row['from'], 16), int(row['to'], 16), row['count'],
         kinds[row['kind']]) for index, row in rows('edges')]
    assert counts.branches.tolist() == [
        (index, int(row['address'], 16), row['taken'], row['not_taken']) for index, row in rows('branches')]
    assert counts.functions == [
        (index, int(row['address'], 16), row['name'], row['instructions'], row['calls'])
        for index, row in rows('functions')]
    assert [thread._asdict() for thread in counts.threads] == report['threads']


@pytest.mark.parametrize('batch_size', [7, 65536])
def test_runs_are_the_commands_events(batch_size):
    """This recording by perf lacks its libraries, and so has gaps."""
    path, _, symfs = from_board('dlopen')
    trace = module.open(path, symfs=symfs)
    paths = [binary.path for binary in trace.profile().binaries]
    expected, before = [], set()
    for event in map(json.loads, cstrace('decode', '--format', 'jsonl', path, '--symfs', symfs).stdout.splitlines()):
        before.add(event['type'])
        if event['type'] == 'run':
            expected.append((event['number'], int(event['binary_address'], 16), event['instructions'],
                             paths.index(event['binary']), event['tid'], event['cpu'], event['last'] == 'call',
                             event['taken'], 'exception' in before, 'gap' in before))
            before = set()
    runs = np.concatenate(list(trace.runs(batch_size)))
    assert list(zip(runs['number'], runs['start'], runs['instructions'], runs['binary'], runs['tid'], runs['cpu'],
                    runs['flow'] == module.CALL, runs['taken'], runs['after_exception'], runs['after_gap'])) == expected
    assert runs['after_gap'].any() and not trace.profile().complete
    assert {(gap.cause, '--symfs' in gap.remedy) for gap in trace.profile().gaps} == {('missing-code', True)}


def test_runs_have_the_last_timestamp(demo):
    expected, time = [], 0
    for event in map(json.loads, cstrace('decode', '--format', 'jsonl', demo).stdout.splitlines()):
        time = event.get('nanoseconds', event.get('ticks', time))
        expected += [time] * (event['type'] == 'run')
    runs, = module.open(demo).runs()
    assert runs['time'].tolist() == expected and expected[-1] > 0


def check_cursor(cursor, runs):
    """Visits the first and last instruction of some runs, from the last run back."""
    assert cursor.thread.instructions == runs['instructions'].sum()
    chosen = np.arange(len(runs)) % (len(runs) // 20 + 1) == 0
    for column in ('after_gap', 'after_exception'):
        chosen[np.flatnonzero(runs[column])[:5]] = True
    for run in runs[chosen][::-1]:
        cursor.seek(run['number'])
        assert cursor.position._replace(time=0) == (
            run['number'], 0, run['binary'], run['start'], run['cpu'], run['after_exception'], run['after_gap'])
        assert cursor.step(run['instructions'] - 1)
        assert cursor.position.address == cursor.stack()[0].address == run['start'] + run['size'] - 4


@pytest.mark.parametrize('name', ['dlopen', 'threads'])
def test_each_threads_cursor_agrees_with_its_runs(name):
    path, _, symfs = from_board(name)
    with module.open(path, symfs=symfs) as trace:
        runs, cursors = np.concatenate(list(trace.runs())), trace.cursors()
        assert sorted(cursor.thread for cursor in cursors) == sorted(trace.profile().threads)
    for cursor in cursors:
        check_cursor(cursor, runs[runs['tid'] == cursor.thread.tid])


def test_a_cursor_and_two_walks_take_turns(mix):
    trace = module.open(mix[0], jobs=2)
    walks = zip(trace.runs(), trace.runs())
    batches = [next(walks)]
    cursor, = trace.cursors()
    cursor.seek(mix[1].total())
    last = cursor.position
    first, second = map(np.concatenate, zip(*batches, *walks))
    assert np.array_equal(first, second) and last.address == first[-1]['start'] + first[-1]['size'] - 4
    check_cursor(cursor, first)


def test_a_cursor_stays_within_its_thread(demo):
    cursor, = module.open(demo).cursors()
    last = cursor.thread.instructions
    assert not cursor.step(-1) and not cursor.step(-2 ** 63) and not cursor.step(last) and cursor.position.number == 1
    assert cursor.step(last - 1) and not cursor.step() and cursor.step(-1) and cursor.position.number == last - 1
    for number in (0, last + 1):
        with pytest.raises(IndexError, match=f'numbered 1 to {last}'):
            cursor.seek(number)


def test_a_cursor_finds_a_time_and_the_calls_in_progress(demo):
    trace = module.open(demo)
    (runs,), (cursor,) = trace.runs(), trace.cursors()
    times = np.unique(runs['time']).tolist()
    assert len(times) > 2
    for time in (0, times[1], times[1] + 1, times[-1]):
        first = runs[runs['time'] >= time][0]
        assert cursor.seek_time(time) and cursor.position[:2] == (first['number'], first['time'])
    assert not cursor.seek_time(times[-1] + 1) and cursor.position.number == first['number']

    grade, = (function for function in trace.profile().functions if function.name == 'grade')
    cursor.seek(runs['number'][(runs['binary'] == grade.binary) & (runs['start'] == grade.address)][0])
    places = [trace.locate(frame.binary, frame.address - frame.in_call) for frame in cursor.stack()]
    assert [(place.function, place.line) for place in places[:2]] == [('grade', 4), ('main', 20)]
    assert [place.function for place in places if place.function][-2:] == ['__libc_start_main', '_start']
    assert places[-1].function == '_start'


def test_memory_stays_flat_over_the_runs(mix):
    """getrusage() would not do, since its peak starts from that of the parent."""
    script = '''if True:
        import sys, numpy, cstrace
        def peak():
            return 1024 * int(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0])
        trace = cstrace.open(sys.argv[1], jobs=1)
        trace.profile()
        before = peak()
        size = sum(runs.nbytes for runs in trace.runs(4096))
        print(size, peak() - before)'''
    size, growth = map(int, python('-c', script, mix[0]).stdout.split())
    assert growth < size / 4


def test_coverage_and_lines_are_those_of_the_source(demo):
    trace = module.open(demo)
    coverage = trace.coverage(root=ROOT)
    assert (coverage.lines, coverage.functions, coverage.branches) == ((13, 0, 14), (2, 0, 2), (7, 0, 8))
    assert coverage.complete and coverage.uncounted == []
    file, = coverage.files
    lines = pandas.DataFrame(file.by_line).set_index('line')
    assert file.name == 'samples/demo.c' and lines.index[lines['count'] == 0].tolist() == [6]
    assert lines.loc[5].tolist() == [False, 5, 1, 0, 2]

    grade, = (function for function in trace.profile().functions if function.name == 'grade')
    assert grade.calls == 5
    assert trace.locate(grade.binary, np.uint64(grade.address + 4)) == ('grade', 4, str(DEMO), 4)
    assert trace.locate(module.UNKNOWN_BINARY, 0) == ('', 0, '', 0)
    with pytest.raises(IndexError):
        trace.locate(len(trace.profile().binaries), 0)
    with pytest.raises(module.Error, match='leave no source file to cover'):
        trace.coverage(include='elsewhere/*')


def test_every_kind_of_input_opens(tmp_path):
    dump, *_, image = bare_metal_trace(tmp_path / 'dump', interrupted=True)
    (tmp_path / 'bad').write_text('no trace')
    module.open(TINY).profile().save(tmp_path / 'tiny.json.zst')
    for inputs, flags, options in [
            (FORMATS / '0.1/tiny.data', ['--symfs', FORMATS / '0.1'], {'symfs': FORMATS / '0.1'}),
            (FORMATS / '0.2/jit.data.xz', [], {}), (FORMATS / '0.2/runs', [], {}), (TINY, [], {}),
            (FORMATS / '0.2/tests.json', [], {}), (tmp_path / 'tiny.json.zst', [], {}),
            (corpus('snapshots/TC2'), [], {}), ([TINY, tmp_path / 'bad', FORMATS / '0.2/select.json'], [], {}),
            (dump, ['--raw', '--unframed', '--image', image], {'raw': True, 'unframed': True, 'images': [image]})]:
        paths = inputs if isinstance(inputs, list) else [inputs]
        counts = module.open(inputs, **options).profile()
        assert counts.to_json() == cstrace('profile', '--format', 'json', *paths, *flags).stdout
        assert pickle.loads(pickle.dumps(counts)).to_json() == counts.to_json()


def test_errors_carry_the_commands_messages(tmp_path, capfd):
    (tmp_path / 'empty').touch()
    for path in (tmp_path / 'empty', tmp_path / 'absent', FORMATS / '0.1/tiny', FORMATS / '0.1/tiny-coverage.json'):
        with pytest.raises(module.Error) as raised:
            module.open(path)
        assert cstrace('profile', path, status=2).stderr == f'cstrace: error: {raised.value}\n'
    with pytest.raises(module.Error, match='caf\udce9'):
        module.open(b'caf\xe9')
    with pytest.raises(module.Error, match='does not keep the order'):
        next(module.open(FORMATS / '0.1/tiny.json').runs())
    with pytest.raises(module.Error, match='does not keep the order'):
        module.open(FORMATS / '0.1/tiny.json').cursors()
    with module.open(TINY) as trace:
        runs = trace.runs()
    with pytest.raises(module.Error, match='closed'):
        trace.profile()
    assert len(next(runs)) > 100
    assert capfd.readouterr() == ('', '')


def test_an_archive_leaves_nothing_behind(tmp_path):
    script = 'import sys, cstrace; runs = cstrace.open(sys.argv[1]).runs(1); next(runs)'
    python('-c', script, TINY, env={'TMPDIR': str(tmp_path)})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize('jobs', [1, 3])
def test_progress_is_reported_and_can_cancel(mix, jobs):
    trace, seen = module.open(mix[0], jobs=jobs), []
    with pytest.raises(ZeroDivisionError):
        trace.profile(progress=lambda done, total: 1 / 0)
    with pytest.raises(module.Error, match='in use'):
        trace.profile(progress=lambda done, total: trace.profile())
    assert trace.profile(progress=lambda *state: seen.append(state)).instructions == mix[1].total()
    assert seen == sorted(seen) and seen[-1][0] == seen[-1][1] > 0


def test_traces_are_read_on_several_threads(mix):
    def read(path):
        trace = module.open(path)
        return trace.profile().to_json(), sum(runs['instructions'].sum() for runs in trace.runs())

    paths = [mix[0], corpus('snapshots/TC2')]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, paths * 2)) == list(map(read, paths)) * 2


def test_ctrl_c_ends_a_decode_during_which_other_threads_run(tmp_path):
    """The decode waits for a server that never finishes its answer, so it is certain to be under way."""
    script = '''if True:
        import os, signal, socket, sys, threading, cstrace
        server = socket.create_server(('127.0.0.1', 0))
        os.environ['DEBUGINFOD_URLS'] = f'http://127.0.0.1:{server.getsockname()[1]}'
        signal.signal(signal.SIGINT, signal.default_int_handler)
        held = []
        def stall():
            held.append(server.accept()[0])
            held[0].recv(4096)
            held[0].sendall(b'HTTP/1.1 200 OK\\r\\nContent-Length: 1000\\r\\n\\r\\nstart')
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=stall).start()
        try:
            cstrace.open(sys.argv[1], debuginfod=True).profile()
        except KeyboardInterrupt:
            print('interrupted')'''
    done = python('-c', script, from_board('dlopen')[0],
                  env={'DEBUGINFOD_CACHE_PATH': str(tmp_path), 'DEBUGINFOD_TIMEOUT': '1000'})
    assert (done.stdout, done.stderr) == ('interrupted\n', '')


def test_the_stubs_describe_the_module():
    described = {}
    for node in ast.parse((PACKAGES / 'cstrace/_native.pyi').read_text()).body:
        if name := getattr(node, 'name', None) or isinstance(node, ast.AnnAssign) and node.target.id:
            described[name] = node
    assert {name for name in described if not re.match('_[A-Z]', name)} == set(module.__all__)

    def check_function(node, function):
        typed = [argument.arg for argument in node.args.args + node.args.kwonlyargs]
        assert re.findall(r'(\w+): ', function.__doc__.splitlines()[0]) == typed

    check_function(described['open'], module.open)
    for name, node in described.items():
        if not isinstance(node, ast.ClassDef) or name == 'Error':
            continue
        real = getattr(module, name)
        if issubclass(real, tuple):
            assert tuple(field.target.id for field in node.body) == real._fields
            continue
        methods = {method.name: method for method in node.body if not method.name.startswith('_')}
        assert set(methods) == {member for member in vars(real) if not member.startswith('_')}
        for member, method in methods.items():
            if not isinstance(getattr(real, member), property):
                check_function(method, getattr(real, member))
