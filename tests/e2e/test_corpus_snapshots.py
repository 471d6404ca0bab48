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
# Ranges that span several not-taken branches are split, which changes the digest and not the count.
SPLIT_RANGES = {'src_addr'}
# OpenCSD 1.3.3 misreads these, and cstrace makes up for it.
MENDED = {'pauth_lr', 'feat_cmpbr'}
RUN = re.compile(rb'"buffer":"([^"]*)","trace_id":(\d+).*"start":"0x(\w+)","end":"0x(\w+)","instructions":(\d+)')


def key_of(row):
    return row['buffer'], int(row['trace_id'], 16) if row['trace_id'] != '-' else None


def must_be_exact(row):
    return row['path_same_in_1_3_3'] == 'yes' or row['snapshot'] in MENDED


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
            assert not must_be_exact(row), f'{key_of(row)}: {found}'
            assert 'unsupported' in gap_causes(report) and 'needs OpenCSD 1.' in done.stderr


@pytest.mark.parametrize('name', [name for name in WITH_CODE if name not in SPLIT_RANGES])
def test_paths_have_the_expected_digest(name):
    digests = collections.defaultdict(hashlib.sha256)
    command = [CSTRACE, 'decode', '--format', 'jsonl', corpus('snapshots') / name]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as decode:
        for line in decode.stdout:
            if run := RUN.search(line):
                is_branch = not any(b'"last":"%s"' % kind in line for kind in (b'none', b'barrier', b'wait'))
                failed = b'"taken":false' in line if is_branch else b'"condition_failed"' in line
                digests[run[1].decode(), int(run[2])].update(b'%s %s %s %s\n' % (*run.groups()[2:], b'N' if failed else b'E'))
    for row in filter(must_be_exact, ROWS[name]):
        assert (digests[key_of(row)].hexdigest()[:12] if key_of(row) in digests else '-') == row['path_digest'], row


@pytest.mark.parametrize('name', [name for name in WITH_CODE if name != 'armv8_1m_branches'])
def test_the_engines_agree(name):
    cstrace('profile', '--verify', corpus('snapshots') / name)


@pytest.mark.parametrize('name', [name for name in ROWS if name not in WITH_CODE])
def test_a_snapshot_with_no_instructions_is_an_error_that_says_why(name):
    assert 'could be decoded: ' in cstrace('profile', corpus('snapshots') / name, status=2).stderr
