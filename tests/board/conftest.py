import pytest

import rig
from arm64 import Unavailable
from support import unavailable

pytest.register_assert_rewrite('following_exec', 'generated_code', 'long_runs', 'recordings', 'rig_checks')


@pytest.fixture(scope='module')
def boot(tmp_path_factory):
    """boot(machine, steps, files={}) gives a rig.Run. Call it from a module's fixture, so that tests share the boot.

    A kernel warning in any step fails the module.
    """
    runs = []

    def boot_or_skip(machine, steps, **options):
        try:
            runs.append(rig.boot(machine, steps, tmp_path_factory.mktemp(machine.board), **options))
        except Unavailable as why:
            unavailable(str(why))
        return runs[-1]

    yield boot_or_skip
    assert [warning for run in runs for warning in run.kernel_warnings()] == []
