"""`record -e`, `profile` of samples and `stat`, on this machine's own kernel and its software events."""
import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import CSTRACE, cstrace, profile, run, tool, unavailable

PROGRAMS = Path(__file__).parent / 'programs'


def needs_level(level):
    if os.geteuid() != 0 and int(Path('/proc/sys/kernel/perf_event_paranoid').read_text()) > level:
        unavailable(f'needs root, or kernel.perf_event_paranoid at {level} or below')


@pytest.fixture(scope='module')
def programs(tmp_path_factory):
    needs_level(2)
    folder = tmp_path_factory.mktemp('sampled')
    for name in ('shares', 'churn', 'touch_pages'):
        run(tool('cc'), '-O1', '-g', '-fno-omit-frame-pointer', '-mno-omit-leaf-frame-pointer', '-fstack-protector-all',
            '-pthread', '-o', folder / name, PROGRAMS / f'{name}.c')
    return folder


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope='module')
def shares(programs):
    output = programs / 'shares.data'
    cstrace('record', '-e', 'cpu-clock,page-faults', '-g', '-o', output, '--', programs / 'shares', 1500)
    return output


@pytest.fixture
def churn(programs):
    with subprocess.Popen([programs / 'churn'], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process
        process.kill()


def samples_in(report, event=0):
    return {row['name']: row['samples'][event] for row in report['functions']}


def samples_by_perf(path):
    """Of the first event."""
    text = run(tool('perf'), 'report', '-i', path, '--stdio', '--no-children', '-g', 'none', '-F', 'sample,sym').stdout
    first = text.split('# Samples:')[1]
    return {name: int(count) for count, name in re.findall(r'^ +(\d+) +\[.\] (\S+)', first, re.MULTILINE)}


def test_shares_agree_with_the_source_and_with_perf(shares):
    ours = samples_in(profile(shares))
    assert ours['three'] / (ours['three'] + ours['one']) == pytest.approx(0.75, abs=0.06)
    perfs = samples_by_perf(shares)
    assert (ours['three'], ours['one']) == (perfs['three'], perfs['one'])


def test_the_text_has_a_column_for_each_event_and_says_what_it_is(shares):
    text = cstrace('profile', shares).stdout
    assert re.match(r'[\d,]+ samples of cpu-clock, \d+ samples? of page-faults; none was lost\nThese are samples', text)
    for table, last in (('Processes', 'pid +name'), ('Binaries', 'binary'), ('Functions', 'binary +function')):
        assert re.search(rf'{table}\n +cpu-clock +share +page-faults +share +{last}\n', text)
    assert re.search(r'function\n +[\d,]+ +\d\d\.\d% .* shares +three\n', text)


def test_call_chains_fold(shares):
    lines = dict(line.rsplit(' ', 1) for line in cstrace('profile', '--format', 'folded', shares).stdout.splitlines())
    heaviest = max(lines, key=lambda line: int(lines[line]))
    assert heaviest.startswith('cpu-clock;shares;') and heaviest.endswith(';main;both;three')


def test_annotation_shows_the_source_and_suggests_a_name(shares):
    assert 'SPIN(300000)' in cstrace('profile', '--annotate', 'three', shares).stdout
    assert 'did you mean three?' in cstrace('profile', '--annotate', 'thre', shares, status=2).stderr


@pytest.mark.parametrize('command', [['coverage'], ['decode'], ['profile', '--format', 'autofdo']])
def test_what_needs_trace_refuses_samples(shares, command):
    assert 'holds samples' in cstrace(*command, shares, status=2).stderr


@pytest.mark.parametrize('options', [['-e', 'cpu-clock:u'], ['-e', 'cpu-clock:u,page-faults:u', '-g', '-z']])
def test_files_from_perf_give_perfs_counts(programs, options):
    run(tool('perf'), 'record', '-N', '--no-bpf-event', '-o', 'perf.data', *options, '--', programs / 'shares', 300)
    ours, perfs = samples_in(profile()), samples_by_perf('perf.data')
    assert (ours['three'], ours['one']) == (perfs['three'], perfs['one'])


def test_a_pipe_from_perf_is_read(programs):
    piped = run('sh', '-c', '"$0" record -e page-faults:u -c 1 -o - "$1" 500 | "$2" profile --format json -',
                tool('perf'), programs / 'touch_pages', CSTRACE)
    assert samples_in(json.loads(piped.stdout))['touch'] == 500


def test_periods_and_children_are_exact(programs):
    cstrace('record', '-e', 'PAGE-faults:1,minor-faults:50', '--', 'sh', '-c', '"$0" 1000; "$0" 2000',
            programs / 'touch_pages')
    touch = next(row for row in profile()['functions'] if row['name'] == 'touch')
    assert touch['samples'][0] == 3000
    assert touch['counts'][1] == 50 * touch['samples'][1] == pytest.approx(3000, abs=100 * os.cpu_count())


def test_lost_samples_are_counted(programs):
    # The workload stops the recorder, so that the ring overflows, and is gone before anything more can be written.
    script = 'kill -STOP $PPID; "$0" 20000; kill -CONT $PPID'
    done = cstrace('record', '-e', 'page-faults:1', '--buffer', '64K', '--', 'sh', '-c', script,
                   programs / 'touch_pages')
    report = profile()
    assert report['lost'] > 10000 and f'{report["lost"]:,} lost' in done.stderr
    assert report['lost'] + report['samples'][0] == pytest.approx(20000, abs=1000)
    assert f'{report["lost"]:,} lost' in cstrace('profile', '--require-complete', status=1).stdout


def test_attaching_to_threads_that_come_and_go(churn):
    for _ in range(15):
        cstrace('record', '-e', 'cpu-clock,page-faults', '-p', churn.pid, '--duration', 0.2)
        report = profile()
        assert report['events'] == ['cpu-clock', 'page-faults'] and all(report['samples'])
        assert [(row['pid'], row['comm']) for row in report['processes']] == [(churn.pid, 'churn')]
        assert report['functions'][0]['name'] == 'work'


def test_one_interrupt_ends_a_recording(churn):
    for attempt in range(5):
        output = Path(f'{attempt}.data')
        with subprocess.Popen([CSTRACE, 'record', '-e', 'cpu-clock', '-p', str(churn.pid), '-o', output]) as recorder:
            while not output.exists() and recorder.poll() is None:
                time.sleep(0.01)
            time.sleep(0.2)
            recorder.send_signal(signal.SIGINT)
            assert recorder.wait(timeout=30) == 0
        assert profile(output)['gaps'] == []
    assert churn.poll() is None


@pytest.mark.parametrize('recorder', ['cstrace', 'perf'])
def test_the_kernels_functions_are_named_as_perf_names_them(recorder):
    if os.geteuid() != 0:
        unavailable("only root sees the kernel's addresses")
    record = [CSTRACE, 'record', '--kernel'] if recorder == 'cstrace' else [tool('perf'), 'record', '-N']
    run(*record, '-e', 'cpu-clock', '-o', 'perf.data', '--', 'dd', 'if=/dev/zero', 'of=/dev/null', 'count=200000')
    ours = {(row['name'], row['samples'][0]) for row in profile()['functions'] if row['binary'] == '[kernel.kallsyms]'}
    assert len(ours & set(samples_by_perf('perf.data').items())) >= 3


def test_a_rebuilt_program_gets_no_names(programs):
    shutil.copy(programs / 'shares', 'app')
    cstrace('record', '-e', 'cpu-clock', '--', './app', 100)
    shutil.copy(programs / 'churn', 'app')
    done = cstrace('profile')
    assert 'is another build' in done.stderr and re.search(r'app +\[no symbol\]', done.stdout)


def test_a_short_workload_is_told_why_it_has_no_samples(programs):
    done = cstrace('record', '-e', 'cpu-clock:1000000000', '--', 'sh', '-c', 'exit 7', status=7)
    assert re.search(r'cpu-clock has 0 samples, too few to trust: the workload ran for only [\d.]+ ms', done.stderr)
    assert 'holds no samples' in cstrace('profile', status=2).stderr


@pytest.mark.parametrize('arguments, message', [
    (['-e', 'page-fault'], 'did you mean page-faults?'),
    (['-e', 'cpu-clock:u'], 'may follow the colon'),
    (['-e', 'context-switches'], 'add --kernel'),
    (['-e', 'cpu-clock', '--lossless'], '--lossless is for tracing'),
    (['-g'], 'add -e'),
])
def test_a_bad_request_leaves_an_old_file_alone(programs, arguments, message):
    Path('perf.data').write_text('old')
    assert message in cstrace('record', *arguments, '--', 'true', status=125).stderr
    assert os.listdir() == ['perf.data'] and Path('perf.data').read_text() == 'old'


def test_stat_counts_exactly_and_passes_on_the_status(programs):
    def faults(count):
        done = cstrace('stat', '--format', 'json', '-e', 'page-faults', '--', 'sh', '-c', f'"$0" {count}; exit 3',
                       programs / 'touch_pages', status=3)
        (event,) = json.loads(done.stdout)['events']
        assert not event['scaled']
        return event['count']
    assert faults(50000) - faults(0) == pytest.approx(50000, abs=50)


def test_stat_attaches(churn):
    text = cstrace('stat', '-p', churn.pid, '--duration', 0.3).stdout
    assert re.search(r'^ +[1-9][\d,]*  task-clock \(ns\)\n +[1-9][\d,]*  page-faults\n', text)


def test_every_listed_event_can_be_counted(programs):
    needs_level(1)
    names = [event['name'] for event in json.loads(cstrace('stat', '--list', '--format', 'json').stdout)['events']]
    assert {'cpu-clock', 'page-faults'} <= set(names)
    counted = json.loads(cstrace('stat', '--format', 'json', '-e', ','.join(names), '--', 'true').stdout)
    assert [event['name'] for event in counted['events']] == names
