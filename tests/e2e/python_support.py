"""The Python module in the build folder. Tests call it `module`, since `cstrace` there runs the command."""
import os
import sys
from pathlib import Path

from support import CSTRACE, run

PACKAGES = CSTRACE.parent / 'python'
sys.path.insert(0, str(PACKAGES))

import cstrace as module  # noqa: E402, F401

# loopback_only/ keeps each process, and those that it starts, from binding or connecting to any other address.
ENVIRONMENT = {'PATH': os.environ['PATH'], 'PYTHONPATH': f'{PACKAGES}:{Path(__file__).parent / "loopback_only"}'}


def python(*arguments, env={}, **options):
    return run(sys.executable, *arguments, env=ENVIRONMENT | env, **options)
