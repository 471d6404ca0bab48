"""A few of the damaged copies that tests/fuzz/damage.py makes, and what the fuzzers have found."""
import os
import subprocess
import sys

import pytest

from support import CSTRACE, ROOT, corpus, cross_compile, cstrace, run


def test_damaged_copies_end_cleanly():
    done = run(sys.executable, ROOT / 'tests/fuzz/damage.py', CSTRACE, corpus(''), '--count', 100, status=None)
    assert done.returncode == 0, done.stdout + done.stderr
    assert 'refused' in done.stdout and 'not complete' in done.stdout


def test_trace_that_crashes_opencsd_1_3_3_costs_only_its_piece(tmp_path):
    (tmp_path / 'dump').write_bytes(bytes(11) + bytes.fromhex('80 01 01 00 95 01 30 f7 34'))  # mispredicts no atom
    done = cstrace('info', '--raw', '--unframed', '--reg', 'TRCIDR8=4', '--engine', 'opencsd', tmp_path / 'dump',
                   status=None)
    assert 'Sources' in done.stdout
    assert 'decoder-crash' in done.stdout + done.stderr or '1.3.3' not in done.stdout + done.stderr


@pytest.mark.parametrize('victim', ['perf.data', 'tokens'])
def test_an_input_that_is_cut_while_it_is_read_is_named(victim, tmp_path):
    cross_compile(tmp_path / 'tokens', ROOT / 'samples/tokens.c')
    cstrace('record', '--emulate', '--', './tokens', cwd=tmp_path)
    with subprocess.Popen([CSTRACE, 'decode'], cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as decoder:
        # The listing is far longer than a pipe holds, so the decoder now waits near the start.
        while b'tokens  ' not in decoder.stdout.readline():
            pass
        os.truncate(tmp_path / victim, 0)
        message = decoder.communicate()[1].decode()
    assert decoder.returncode == 2 and f'{tmp_path / victim} was cut short' in message
