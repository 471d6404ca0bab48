"""A few of the damaged copies that tests/fuzz/damage.py makes, and what the fuzzers have found."""
import sys

from support import CSTRACE, ROOT, corpus, cstrace, run


def test_damaged_copies_end_cleanly():
    done = run(sys.executable, ROOT / 'tests/fuzz/damage.py', CSTRACE, corpus(''), '--count', 100, status=None)
    assert done.returncode == 0, done.stdout + done.stderr
    assert 'refused' in done.stdout and 'not complete' in done.stdout


def test_trace_that_crashes_opencsd_1_3_3_costs_only_its_piece(tmp_path):
    (tmp_path / 'dump').write_bytes(bytes(11) + bytes.fromhex('80 01 01 00 95 01 30 f7 34'))  # mispredicts no atom
    done = cstrace('info', '--raw', '--unframed', '--reg', 'TRCIDR8=4', '--engine', 'opencsd', tmp_path / 'dump',
                   status=None)
    assert 'Bytes' in done.stdout
    assert 'decoder-crash' in done.stdout + done.stderr or '1.3.3' not in done.stdout + done.stderr
