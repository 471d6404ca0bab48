"""Recording on two sockets with a sink each, and the kernel at EL2."""
import re

import pytest

from recordings import (DEVICES, LONG, UNTIL_RECORDING, as_user, assert_exact, assert_exact_runs, cpus_in, leaves,
                        only_if_long, repeatedly, report)
from rig import Machine
from support import calls, cstrace, gap_causes

ETF_SIZE = 64 << 10
TWENTY_SINKS = 60_000
KERNEL = 'cstrace record --kernel --lossless'

# As a kernel before 5.8 shows an ACPI machine: no connections/, and no device tree.
HIDE_LINKS = f'''
    mkdir -p sys/bus/coresight/devices sys/bus/event_source/devices/cs_etm sys/devices/system
    ln -s /sys/devices/system/cpu sys/devices/system
    for device in {DEVICES}/etm* {DEVICES}/tmc*; do
        copy=sys/bus/coresight/devices/${{device##*/}}
        mkdir $copy; ln -s $device/uevent $device/buffer_size $device/trcidr $device/mgmt $copy
    done
    pmu=sys/bus/event_source/devices/cs_etm
    ln -s /$pmu/type /$pmu/format /$pmu/sinks $pmu
    for cpu in 0 1 2 3; do ln -s $PWD/sys/bus/coresight/devices/etm$cpu $pmu/cpu$cpu; done
'''

# As Linux 5.10 shows the same machine: it has no contextid2, and its contextid is CONTEXTIDR_EL1.
HIDE_EL2 = HIDE_LINKS + '''
    rm $pmu/format; mkdir $pmu/format; ln -s /$pmu/format/sinkid $pmu/format; echo config:14 > $pmu/format/contextid
'''

SYSFS_STATE = f'grep . {DEVICES}/*/enable_s*'
# A perf event leaves its settings in a trace unit: user code only, with thread IDs. The first session resets them.
SYSFS_SESSION = f'''
    cstrace record -- workload; echo 1 > {DEVICES}/etm2/reset
    echo 1 > {DEVICES}/tmc_etf1/enable_sink; echo 1 > {DEVICES}/etm2/enable_source
    taskset 4 act getppid 3000 & usleep 1500; echo 0 > {DEVICES}/etm2/enable_source; wait
    {SYSFS_STATE} > before; cstrace dump -o out; status=$?; {SYSFS_STATE} > after
    cstrace dump -o again; echo 0 > {DEVICES}/tmc_etf1/enable_sink
    exit $status'''
RUNNING_SESSION = f'''
    echo 1 > {DEVICES}/tmc_etf0/enable_sink; echo 1 > {DEVICES}/etm1/enable_source
    taskset 2 act forever 500 & usleep 3000
    {SYSFS_STATE} > before; taskset 4 cstrace dump -o out; {SYSFS_STATE} > after
    echo 0 > {DEVICES}/etm1/enable_source; cat /dev/tmc_etf0 > rest; echo 0 > {DEVICES}/tmc_etf0/enable_sink; kill $!'''


@pytest.fixture(scope='module')
def tx2(boot):
    return boot(Machine('tx2'), {
        'dump': SYSFS_SESSION,
        **({'dump_running': RUNNING_SESSION, 'kernel_one_cpu': f'{KERNEL} -C 0 -- act kernel 100'} if LONG else {}),
        'topology': 'cstrace topology --format json',
        'default': 'cstrace record -- workload 1000 && perf script --itrace=b -F ip,sym,addr',
        'hop': 'cstrace record -- act hop 1000',
        'etf1': 'cstrace record --sink etf1 -- workload 1000',
        'refused': 'cstrace record --sink etf0 -C 3 -- workload 1000',
        'strays': 'cstrace record --sink etf0 -- act hop 1000',
        'lossless': repeatedly('--lossless', TWENTY_SINKS),
        'lossy': f'cstrace record -- threads {TWENTY_SINKS}',
        'unprivileged': as_user('cstrace record --lossless -- threads 20000'),
        'filtered': 'cstrace record --lossless --filter leaf2 -- threads 4000',
        'kernel': f'{KERNEL} -- act kernel 100',
        'listing': 'cstrace record -- modern && cstrace decode --disasm --function modern',
        'old_kernel': HIDE_EL2 + 'cstrace record --sysfs sys -- workload 1000; status=$?; rm -r sys; exit $status',
        'attach': f'act forever 500 & workload=$!; cstrace record --sink etf1 -p $workload &\n{UNTIL_RECORDING}\n'
                  'taskset -p $workload; kill -INT $!; wait $!; status=$?\n'
                  'taskset -p $workload; kill $workload; exit $status',
        'no_links': HIDE_LINKS + 'cstrace record --sysfs sys -- act hop 1000; status=$?; rm -r sys; exit $status',
    })


def test_topology(tx2):
    graph = tx2['topology'].json()
    assert graph['kernel_el'] == 2
    assert [cpu['sinks'] for cpu in graph['cpus']] == [['tmc_etf0'], ['tmc_etf0'], ['tmc_etf1'], ['tmc_etf1']]


def test_every_call_is_counted_by_us_and_by_perf(tx2):
    assert_exact(report(tx2, 'default'), leaf=1000)
    assert sum(line.endswith(' leaf') for line in tx2['default'].check().stdout.splitlines()) == 1000


@pytest.mark.parametrize('step', ['hop', 'no_links'])
def test_a_program_that_moves_between_sockets_is_traced_whole(tx2, step):
    tx2[step].check()
    result = report(tx2, step)
    assert_exact(result, leaf=4000)
    assert cpus_in(result) == {0, 1, 2, 3}


def test_a_named_sink_keeps_the_workload_on_its_socket(tx2):
    assert 'keeping the workload on CPUs 2-3' in tx2['etf1'].check().stderr
    result = report(tx2, 'etf1')
    assert_exact(result, leaf=1000)
    assert cpus_in(result) <= {2, 3}


def test_a_cpu_that_cannot_reach_the_sink_is_refused(tx2):
    step = tx2['refused'].check(125)
    assert 'CPU 3' in step.stderr and 'tmc_etf1' in step.stderr
    assert list(step.folder.iterdir()) == []


def test_a_workload_that_leaves_the_traced_cpus_is_not_called_complete(tx2):
    assert 'moved itself to CPUs 2-3' in tx2['strays'].check().stderr
    result = report(tx2, 'strays')
    assert calls(result)['leaf'] == 2000 and 'not-recorded' in gap_causes(result)


def test_lossless_is_exact_time_after_time(tx2):
    assert_exact_runs(tx2, 'lossless', TWENTY_SINKS, ETF_SIZE)


def test_plain_recording_of_the_same_program_admits_its_loss(tx2):
    assert 'trace was lost' in tx2['lossy'].check().stderr
    assert not report(tx2, 'lossy')['complete']


def test_lossless_without_privilege_uses_one_cpu_of_each_socket(tx2):
    assert 'keeping the workload on CPUs 0,2' in tx2['unprivileged'].check().stderr
    result = report(tx2, 'unprivileged')
    assert_exact(result, **leaves(20000))
    assert cpus_in(result) <= {0, 2}  # the scheduler need not use both


def test_lossless_with_a_filter(tx2):
    assert_exact(report(tx2, 'filtered'), leaf0=0, leaf1=0, leaf2=12000)


def test_kernel_at_el2(tx2):
    assert_exact(report(tx2, 'kernel'), getppid=100, __arm64_sys_getppid=100)


@pytest.mark.parametrize('step', ['kernel', 'kernel_one_cpu'] if LONG else ['kernel'])
def test_a_kernel_profile_has_neither_a_wrap_at_exit_nor_our_freezer(tx2, step):
    assert 'nothing was lost' in tx2[step].check().stderr
    result = report(tx2, step)
    # The command is held once by ptrace, at its exec, and looks for a signal as it goes on. The kernel counts that stop
    # as frozen, and events that follow the workload are on by then.
    assert_exact(result, one_fault=300, get_signal=1, cgroup_enter_frozen=1 if step == 'kernel_one_cpu' else 0)
    assert 'paused the workload' in cstrace('profile', '--symfs', tx2.root, tx2[step].folder / 'perf.data').stderr


def test_a_kernel_that_does_not_tell_of_el2_is_found_out(tx2):
    assert 'runs at EL2' in tx2['old_kernel'].check().stderr
    assert_exact(report(tx2, 'old_kernel'), leaf=1000)


def test_a_dump_decodes_with_no_flag_and_names_kernel_functions(tx2):
    step = tx2['dump'].check()
    assert '64 KiB from tmc_etf1' in step.stderr and 'CPU 2' in step.stderr
    listing = cstrace('decode', '--disasm', step.folder / 'out')
    assert '__arm64_sys_getppid' in listing.stdout and 'el0_svc' in listing.stdout
    assert 'End the session sooner' in listing.stderr and '--lossless' not in listing.stderr
    assert not {'bad-packet', 'wrong-code', 'unknown-source'} & gap_causes(report(tx2, 'dump', file='out'))


def test_a_sink_that_has_been_read_says_so(tx2):
    assert 'only once' in tx2['dump'].stderr and not (tx2['dump'].folder / 'again').exists()


@pytest.mark.parametrize('step', ['dump', 'dump_running'] if LONG else ['dump'])
def test_a_dump_leaves_the_devices_as_they_were(tx2, step):
    before, after = ((tx2[step].folder / name).read_text() for name in ('before', 'after'))
    assert before == after and 'enable_sink:1' in after
    assert ('enable_source:1' in after) == ('still running' in tx2[step].stderr) == (step == 'dump_running')
    assert cpus_in(report(tx2, step, file='out')) == {1 if step == 'dump_running' else 2}


@only_if_long
def test_a_dump_with_thread_ids_shows_processes_that_still_run(tx2):
    assert calls(report(tx2, 'dump_running', file='out'))['leaf'] > 1000


def test_the_static_binary_names_todays_instructions(tx2):
    mnemonics = re.findall(r' modern\S* +(\S+)', tx2['listing'].check().stdout)
    assert {'ldaddal', 'casal', 'swp', 'paciasp', 'bti'} <= set(mnemonics) and '.inst' not in mnemonics


def test_an_attached_process_gets_its_cpus_back(tx2):
    assert [line.split()[-1] for line in tx2['attach'].check().stdout.splitlines()] == ['c', 'f']
    assert calls(report(tx2, 'attach'))['leaf'] >= 1000
