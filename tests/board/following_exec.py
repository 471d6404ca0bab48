"""Following exec on an AArch64 host, with Linux's own ptrace. A script that prints its arguments stands in for QEMU."""
import pytest

SETUP = r'''
mkdir -p /rig/lib/cstrace /sbin; touch /rig/lib/cstrace/qemu-plugin.so; cp /rig/starter /sbin
printf '#!/bin/sh\ncase $2 in *probe=on) echo cstrace-plugin-ok;; *) shift 2; printf "%%s|" "$@";; esac\n' >/rig/qemu
printf '#!/bin/sh\n"$@"\n' >/rig/suite
chmod +x /rig/qemu /rig/suite'''
FORMS = ['execv', 'fexecve', 'execveat', 'spawn', 'thread', 'too-long']
RECORD = 'cstrace record --emulate --quiet --qemu /rig/qemu -o runs/ -- suite'
STEPS = {'setup': SETUP, **{form: f'{RECORD} /sbin/starter {form} /rig/workload' for form in FORMS}}


class FollowingExec:
    @pytest.mark.parametrize('form', FORMS)
    def test_system_programs_run_natively_and_others_under_qemu(self, board, form):
        board['setup'].check()
        assert board[form].check().stdout == '-0|its name|--|/rig/workload|a b||'
