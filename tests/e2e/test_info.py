"""cstrace info."""
import json
import re

import pytest

from support import corpus, cstrace


def info(name, *options):
    return json.loads(cstrace('info', '--format', 'json', corpus(name), *options).stdout)


def test_it_says_who_recorded_what():
    report = info('perf/threads-vhe.data', '--symfs', corpus('perf/symfs'))
    assert report['recorder'].startswith('perf 6.12') and 'cs_etm//u' in report['command_line']
    assert [report[key] for key in ('kernel_el', 'traces_kernel', 'emulated', 'complete')] == [2, False, False, True]
    assert [(source['cpu'], source['buffer']) for source in report['sources']] == [
        (0, 'tmc_etf0'), (1, 'tmc_etf0'), (2, 'tmc_etf1'), (3, 'tmc_etf1')]
    assert len(report['threads']) == 4
    [binary] = report['binaries']
    assert binary['file'] == str(corpus('perf/symfs/opt/corpus/threads')) and binary['lines']


@pytest.mark.parametrize('name', ['perf/wrapped.data', 'perf/compressed.data', 'perf/empty.data',
                                  'simpleperf/perf_kernel.data', 'snapshots/TC2', 'snapshots/a55-test-tpiu'])
def test_every_byte_is_accounted_for(name):
    funnel = info(name)['funnel']
    parts = ('container', 'framing', 'other_sources', 'unsynchronised', 'block_engine', 'opencsd')
    path = corpus(name)
    file = path if path.is_file() else next(p for p in path.iterdir() if p.name in ('cstrace.bin', 'DSTREAM_0.bin'))
    assert sum(funnel[part] for part in parts) == funnel['file_bytes'] == file.stat().st_size


def test_missing_binaries_are_listed_by_what_they_cost():
    report = info('perf/dlopen.data', '--symfs', corpus('perf/symfs'))
    missing = report['missing_binaries']
    assert {'/lib/ld-linux-aarch64.so.1', '/lib/libc.so.6'} <= {binary['path'] for binary in missing}
    assert [binary['gaps'] for binary in missing] == sorted((gap['count'] for gap in report['gaps']), reverse=True)
    text = cstrace('info', corpus('perf/dlopen.data'), '--symfs', corpus('perf/symfs')).stdout
    assert re.search(rf'{missing[0]["gaps"]:,} +{missing[0]["path"]} .*{missing[0]["build_id"]}', text)
    assert text.endswith('The trace is not complete.\n')


@pytest.mark.parametrize('name, why', [
    ('perf/empty.data', 'could not start tracing'),
    ('perf/per-thread.data', 'none of the code that they refer to was found'),
    ('snapshots/stm_only', 'none of its buffers has an ETM'),
])
def test_it_explains_a_trace_of_which_nothing_decodes(name, why):
    assert why in cstrace('info', corpus(name)).stdout.partition('Nothing could be decoded')[2]
    assert why in info(name)['why_empty']
    cstrace('info', corpus(name), '--require-complete', status=1)


def test_names_in_a_trace_cannot_drive_the_terminal(tmp_path):
    hostile = corpus('perf/per-thread.data').read_bytes().replace(b'calls\0', b'\x1b[2J\n\0')
    (tmp_path / 'perf.data').write_bytes(hostile)
    text = cstrace('info', cwd=tmp_path).stdout
    assert '[2J' in text and '\x1b' not in text
