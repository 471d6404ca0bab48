"""Arm's snapshots, against what OpenCSD 1.8.0's own lister makes of them."""
import collections
import csv
import hashlib
import re
import subprocess

import pytest
from support import CORPUS, CSTRACE, corpus, cstrace, gap_causes, profile

EXPECTED = CORPUS / 'snapshots/expected.tsv'
ROWS = collections.defaultdict(list)
for row in csv.DictReader(EXPECTED.read_text().splitlines() if EXPECTED.exists() else [], delimiter='\t'):
    ROWS[row['snapshot']].append(row)
WITH_CODE = [name for name, rows in ROWS.items() if any(int(row['instructions']) for row in rows)]
# ETE source-address ranges that span several not-taken branches are split, which changes the digest and not the count.
SPLIT_RANGES = {'src_addr', '002-ack_test_scr', 'ete_ip'}
# OpenCSD 1.3.3 misreads these, and cstrace makes up for it.
MENDED = {'pauth_lr', 'feat_cmpbr'}
SPECULATIVE = {'ete_spec_1', 'ete_spec_2', 'maxspec78_commopt0'}
NO_BRANCH = {b'none', b'barrier', b'wait'}
RUN = re.compile(rb'{"type":"run","buffer":"([^"]*)","trace_id":(\d+).*?"start":"0x(\w+)","end":"0x(\w+)",'
                 rb'"instructions":(\d+),"isa":"\w+","binary":"([^"]*)".*?"last":"([\w-]+)"(.*)')


def key_of(row):
    return row['buffer'], int(row['trace_id'], 16) if row['trace_id'] != '-' else None


def must_be_exact(row, engine='block'):
    if row['snapshot'] in SPECULATIVE and engine == 'block':
        return True
    return row['path_same_in_1_3_3'] == 'yes' or row['snapshot'] in MENDED


def ranges(name):
    """A run ends where its file does, so the parts of a range that crosses from one dump into the next are rejoined."""
    held, open_end = None, None
    command = [CSTRACE, 'decode', '--format', 'jsonl', corpus('snapshots') / name]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as decode:
        for run in map(RUN.match, decode.stdout):
            if not run:
                open_end = None
                continue
            buffer, trace_id, start, end, count, binary, last, rest = run.groups()
            failed = b'"condition_failed"' in rest if last in NO_BRANCH else b'"taken":false' in rest
            if open_end and open_end[0] == start and open_end[1] != binary:
                start, count = held[1], held[3] + int(count)
            elif held:
                yield held
            held = (buffer.decode(), int(trace_id)), start, end, int(count), b'N' if failed else b'E'
            open_end = (end, binary) if last == b'none' else None
    yield held


def test_the_corpus_is_there():
    assert corpus('snapshots/expected.tsv').exists() and len(WITH_CODE) > 20


@pytest.mark.parametrize('engine', ['opencsd', 'block'])
@pytest.mark.parametrize('name', WITH_CODE)
def test_counts_are_right_or_flagged(name, engine):
    done = cstrace('profile', '--engine', engine, corpus('snapshots') / name, status=None)
    if done.returncode == 2:
        assert not any(must_be_exact(row) for row in ROWS[name]) and 'needs OpenCSD 1.' in done.stderr
        return
    report = profile('--engine', engine, corpus('snapshots') / name)
    found = {(source['buffer'], source['trace_id']): source['instructions'] for source in report['sources']}
    for row in ROWS[name]:
        if found.get(key_of(row), 0) != int(row['instructions']):
            assert not must_be_exact(row, engine), f'{key_of(row)}: {found}'
            assert 'unsupported' in gap_causes(report) and 'needs OpenCSD 1.' in done.stderr


@pytest.mark.parametrize('name', [name for name in WITH_CODE if name not in SPLIT_RANGES])
def test_paths_have_the_expected_digest(name):
    digests = collections.defaultdict(hashlib.sha256)
    for key, start, end, count, outcome in ranges(name):
        digests[key].update(b'%s %s %d %s\n' % (start, end, count, outcome))
    for row in filter(must_be_exact, ROWS[name]):
        assert (digests[key_of(row)].hexdigest()[:12] if key_of(row) in digests else '-') == row['path_digest'], row


@pytest.mark.parametrize('name', sorted(SPECULATIVE))
def test_speculation_is_supported_and_verify_says_what_it_left_out(name):
    done = cstrace('decode', '--verify', corpus('snapshots') / name)
    assert 'unsupported' not in done.stderr and 'not how its speculation was resolved' in done.stderr


@pytest.mark.parametrize('name', [name for name in WITH_CODE if name != 'armv8_1m_branches'])
def test_the_engines_agree(name):
    cstrace('profile', '--verify', corpus('snapshots') / name)


@pytest.mark.parametrize('name', [name for name in ROWS if name not in WITH_CODE])
def test_a_snapshot_with_no_instructions_is_an_error_that_says_why(name):
    assert 'could be decoded: ' in cstrace('profile', corpus('snapshots') / name, status=2).stderr
