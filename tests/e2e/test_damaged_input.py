"""A few of the damaged copies that tests/fuzz/damage.py makes."""
import sys

from support import CSTRACE, ROOT, corpus, run


def test_damaged_copies_end_cleanly():
    done = run(sys.executable, ROOT / 'tests/fuzz/damage.py', CSTRACE, corpus(''), '--count', 100, status=None)
    assert done.returncode == 0, done.stdout + done.stderr
    assert 'refused' in done.stdout and 'not complete' in done.stdout
