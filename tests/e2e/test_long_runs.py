"""Triggers, crashes, and the ways to record a long run, under the emulator. tests/board has them on the drivers."""
import json
import os
import re
import resource
import signal
import subprocess

import pytest

from recordings import ENVIRONMENT, library, program, recording
from support import CSTRACE, ROOT, calls, counts, cstrace, hottest, peak_kib, profile, run

RARE = str(ROOT / 'tests/board/programs/rare.c')
SNAPSHOT = ('--snapshot', '--buffer', '64K')


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rare():
    return program(RARE, '-O1')


def record(*arguments, **options):
    return cstrace('record', '--emulate', *arguments, env=ENVIRONMENT, **options)


def snapshots(done):
    return re.findall(r'saved a snapshot of [^:\n]*:? ?(.*)', done.stderr)


@pytest.mark.parametrize('what, function', [('call', 'rare'), ('thread', 'rare'), ('library', 'getppid'),
                                            ('library', 'getppid@libc.so.6')])
def test_a_trigger_keeps_the_way_to_a_call(rare, what, function):
    done = record(*SNAPSHOT, '--trigger', function, '--', rare, what, 3_000_000)
    name = function.partition('@')[0]
    assert [re.sub(r'\d+', 'N', each) for each in snapshots(done)] == [f'thread N called {name}']
    assert done.stdout.strip().isdigit()  # it ran to its end
    found = calls(profile())
    assert [found[each] for each in ('first_step', 'second_step', name)] == [1, 1, 1]
    assert 10_000 < found['usual'] < 60_000 and os.path.getsize('perf.data') < 200_000
    notes = cstrace('decode', '--last', 5).stderr
    assert f'called {name}' in notes and '--lossless' not in notes


def test_snapshots_stop_at_the_limit_and_can_have_a_file_each(rare, tmp_path):
    assert len(snapshots(record(*SNAPSHOT, '--trigger', 'rare', '--max-snapshots', 2, '--', rare, 'thrice', 99))) == 2
    assert calls(profile())['rare'] == 2 and not profile()['complete']
    record(*SNAPSHOT, '--trigger', 'rare', '--max-snapshots', 5, '-o', 'each/', '--', rare, 'thrice', 100_000)
    assert [calls(profile(file))['rare'] for file in tmp_path.glob('each/*.data')] == [1, 1, 1]


@pytest.mark.parametrize('what, function', [('slow', 'handle'), ('tail', 'forward')])
def test_only_the_slow_call_fires(rare, what, function):
    # No host is so fast as to do this in 50 ms. A busy one may make another call slow, so that one is not ruled out.
    done = record('--buffer', '64M', '--trigger', function, '--slower-than', '50ms', '--max-snapshots', 100,
                  '--', rare, what, 40_000_000)
    assert 1 <= len(snapshots(done)) < 10 and all(f'a call of {function} took' in each for each in snapshots(done))
    assert calls(profile())['rehash'] == 1


def test_a_trigger_that_never_fires_saves_the_end_and_says_so(rare):
    done = record('--trigger', 'handle', '--slower-than', '100s', '--', rare, 'slow', 10)
    assert 'no call of handle was seen to take 100 s' in done.stderr and calls(profile())['handle'] == 2000


def test_a_trigger_that_no_program_has_is_an_error(rare):
    assert 'did you mean rehash?' in record('--trigger', 'rehush', '--', rare, 'call', 1, status=125).stderr
    done = record('--trigger', f'rehush@{rare}', '--', rare, 'call', 1, status=125)
    assert 'did you mean rehash?' in done.stderr and done.stdout == ''
    assert 'indirect function' in record('--trigger', 'strlen@libc.so.6', '--', rare, 'call', 1, status=125).stderr


def test_a_childs_crash_is_saved_and_named(rare):
    [occasion] = snapshots(record(*SNAPSHOT, '--', rare, 'worker', 3_000_000))
    assert re.fullmatch(r'process \d+ \(rare\) crashed with SIGSEGV', occasion)
    assert 'data fault' in cstrace('decode', '--function', 'doomed').stdout
    assert calls(profile())['usual'] < 60_000


@pytest.mark.parametrize('what, options, function', [('crowd', ('--trigger', 'rare'), 'first_step'),
                                                     ('workers', ('--max-snapshots', 1), 'doomed')])
def test_busy_threads_do_not_displace_the_occasion(rare, what, options, function):
    record(*SNAPSHOT, *options, '--', rare, what, 300_000)
    assert calls(profile())[function] == 1


def test_sigusr2_saves_a_snapshot(rare, tmp_path):
    (tmp_path / 'wait').touch()
    with subprocess.Popen([CSTRACE, 'record', '--emulate', '--snapshot', '--', rare, 'wait', '10'], text=True,
                          stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as recorder:
        while not (tmp_path / 'perf.data').exists():
            assert recorder.poll() is None
        recorder.send_signal(signal.SIGUSR2)
        first_line = recorder.stderr.readline()
        (tmp_path / 'wait').unlink()
        recorder.stderr.read()
    assert 'saved a snapshot' in first_line and calls(profile())['usual'] == 20


# Its path depends on neither time, process IDs nor addresses, and it has conditions with no branch.
@pytest.fixture
def mix():
    return program(str(ROOT / 'samples/mix.c'), '-O2', '-static')


@pytest.mark.parametrize('options, output', [(('--reduce', '--buffer', '64K'), 'profile.json'),
                                             (('--rotate', '0.001', '-o', 'runs'), 'runs')])
def test_parts_add_up_to_the_counts_of_one_file(mix, options, output, tmp_path):
    assert 'nothing was lost' in record(*options, '--', mix).stderr
    parts, whole = profile(output, '--require-complete'), profile(recording(mix))
    assert counts(parts) == counts(whole) and parts['conditions_measured']
    assert [path.name for path in tmp_path.iterdir()] == [output]
    if output == 'runs':
        files = sorted(tmp_path.glob('runs/*.data'))
        assert len(files) >= 3 and profile(files[-2], '--require-complete')['instructions'] > 0


def test_parts_follow_code_that_is_replaced_or_generated(tmp_path):
    plugs = [library(tmp_path / f'{size}.so', size) for size in (2, 10)]
    record('--reduce', '--buffer', '16K', '--', program('reload.c'), 10, *plugs)
    report = profile('profile.json', '--require-complete')
    assert sorted(each['instructions'] for each in report['binaries'] if 'plug' in each['path']) == [20, 100]
    record('--reduce', '--buffer', '1K', '--', program(str(ROOT / 'samples/jit.c'), '-O1'), 'jitdump')
    report = profile('profile.json', '--require-complete')
    assert sum(each['instructions'] for each in report['binaries'] if each['path'] == '[jit]') == 100 * (10 + 20)


def test_reducing_ten_times_the_run_takes_no_more_room(rare):
    def peak(rounds):
        # Trace that piled up in a file, even one in memory, would pass this limit.
        kib = peak_kib('record', '--emulate', '--reduce', '--buffer', '256K', '--', rare, 'call', str(rounds),
                       preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20, 4 << 20)))
        assert calls(profile('profile.json', '--require-complete'))['usual'] == 2 * rounds
        return kib

    assert peak(3_000_000) < 1.2 * peak(300_000)


def test_a_strobed_profile_is_a_sample_that_ranks_as_the_whole_does(rare):
    assert 'it is a sample' in record('--strobe', '200us/1ms', '--', rare, 'hot', 10_000).stderr
    sample, whole = profile(), profile(recording(rare, 'hot', '10000'))
    assert hottest(sample) == hottest(whole) == [f'hot{number}' for number in range(12, 2, -1)]
    assert sample['instructions'] < whole['instructions'] / 2
    assert 'A sample:' in cstrace('profile', '--require-complete', status=1).stdout
    [hot12] = [each['address'][2:] for binary in sample['binaries'] for each in binary['functions']
               if each['name'] == 'hot12']
    for optimiser in ('bolt', 'autofdo'):
        assert hot12 in cstrace('profile', '--format', optimiser, '--binary', 'rare').stdout


def test_a_recording_goes_through_a_pipe(mix):
    done = subprocess.run([CSTRACE, 'record', '--emulate', '-o', '-', '--', mix], env=ENVIRONMENT, capture_output=True)
    assert b'distinct words' in done.stderr and b'written to standard output' in done.stderr and not os.listdir()

    def read(*command):
        return subprocess.check_output([CSTRACE, *command, '-', '--require-complete'], input=done.stdout)

    report = json.loads(read('profile', '--format', 'json'))
    assert counts(report) == counts(profile(recording(mix))) and report['conditions_measured']
    assert b'mix.c' in read('coverage') and b'piped' in read('info') and b'main' in read('decode', '--calls')


@pytest.mark.parametrize('script, cause', [('"$@" -o - -- $RARE | head -c 900000 > perf.data', 'Broken pipe'),
                                           ('ulimit -f 900; "$@" -- $RARE >&2', 'File too large')])
def test_a_closed_pipe_or_a_full_disk_leaves_a_readable_file_and_the_workload_running(rare, script, cause):
    done = run('bash', '-o', 'pipefail', '-c', script, 'sh', CSTRACE, 'record', '--emulate', status=125,
               env={**ENVIRONMENT, 'RARE': f'{rare} call 5000000'})
    assert cause in done.stderr and re.search(r'^\d+$', done.stderr, re.MULTILINE)
    report = profile()
    assert calls(report)['usual'] > 100_000
    # A newer QEMU has a vdso, which is saved at the file's end.
    causes = {gap['cause'] for gap in report['gaps'] if gap['detail'] != '[vdso]'}
    assert causes - {'cut-packet'} == {'incomplete-file'}


@pytest.mark.parametrize('options, words', [
    ('--slower-than 5ms', 'name it with --trigger'),
    ('--trigger f --slower-than 5', 'not a time such as'),
    ('--trigger f --lossless', 'choose one'),
    ('--trigger f -a', 'no -a'),
    ('--snapshot --max-snapshots 0', 'at least 1'),
    ('--strobe 1/100', 'such as 1ms/100ms'),
    ('--strobe 10ms/1ms', 'window first'),
    ('--strobe 1ms/10ms --lossless', 'choose one'),
    ('--rotate 5', 'needs a folder'),
    ('--rotate 5 --reduce -o runs/', 'choose one'),
    ('--reduce --snapshot', 'choose one'),
    ('--reduce -e cycles', 'is for tracing'),
    ('--reduce --emulate -o missing/profile.json', 'cannot write'),
    ('--kernel -o -', 'cstrace archive'),
])
def test_flags_that_cannot_work_are_refused_before_anything_runs(options, words):
    assert words in cstrace('record', *options.split(), '--', 'touch', 'ran', status=125).stderr
    assert not os.listdir()
