"""Following exec on an AArch64 host, with Linux's own ptrace. A script that prints its arguments stands in for QEMU."""
import pytest

from rig import Machine
from suite_support import PROGRAMS
from support import cross_compile

SETUP = r'''
mkdir -p /rig/lib/cstrace /sbin; touch /rig/lib/cstrace/qemu-plugin.so; cp /rig/starter /sbin
printf '#!/bin/sh\ncase $2 in *probe=on) echo cstrace-plugin-ok;; *) shift 2; printf "%%s|" "$@";; esac\n' >/rig/qemu
printf '#!/bin/sh\n"$@"\n' >/rig/suite
chmod +x /rig/qemu /rig/suite'''
FORMS = ['execv', 'fexecve', 'execveat', 'spawn', 'thread', 'too-long']


@pytest.fixture(scope='module')
def board(boot, tmp_path_factory):
    starter = cross_compile(tmp_path_factory.mktemp('starter') / 'starter', '-static', PROGRAMS / 'starter.c')
    record = 'cstrace record --emulate --quiet --qemu /rig/qemu -o runs/ -- suite'
    steps = {form: f'{record} /sbin/starter {form} /rig/workload' for form in FORMS}
    return boot(Machine('juno', drivers=()), {'setup': SETUP, **steps}, files={'starter': starter})


@pytest.mark.parametrize('form', FORMS)
def test_system_programs_run_natively_and_others_under_qemu(board, form):
    board['setup'].check()
    assert board[form].check().stdout == '-0|its name|--|/rig/workload|a b||'
