import pytest

import rig
from arm64 import Unavailable
from support import unavailable


@pytest.fixture(scope='session')
def boot(tmp_path_factory):
    """boot(machine, steps, files={}) gives a rig.Run. Call it from a module's fixture, so that tests share the boot."""
    def boot_or_skip(machine, steps, **options):
        try:
            return rig.boot(machine, steps, tmp_path_factory.mktemp(machine.board), **options)
        except Unavailable as why:
            unavailable(str(why))
    return boot_or_skip
