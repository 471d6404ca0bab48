"""Recording on two sockets with a sink each, and the kernel at EL2."""
import pytest

from recordings import (DEVICES, UNTIL_RECORDING, as_user, assert_exact, assert_ten_exact_runs, cpus_in, leaves,
                        report, ten_times)
from rig import Machine
from support import calls, gap_causes

ETF_SIZE = 64 << 10
TWENTY_SINKS = 60_000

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


@pytest.fixture(scope='module')
def tx2(boot):
    return boot(Machine('tx2'), {
        'topology': 'cstrace topology --format json',
        'default': 'cstrace record -- workload 1000 && perf script --itrace=b -F ip,sym,addr',
        'hop': 'cstrace record -- act hop 1000',
        'etf1': 'cstrace record --sink etf1 -- workload 1000',
        'refused': 'cstrace record --sink etf0 -C 3 -- workload 1000',
        'strays': 'cstrace record --sink etf0 -- act hop 1000',
        'lossless': ten_times('--lossless', TWENTY_SINKS),
        'lossy': f'cstrace record -- threads {TWENTY_SINKS}',
        'unprivileged': as_user('cstrace record --lossless -- threads 20000'),
        'filtered': 'cstrace record --lossless --filter leaf2 -- threads 4000',
        'kernel': 'cstrace record --kernel --lossless -- act getppid 100',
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


def test_lossless_is_exact_ten_times_out_of_ten(tx2):
    assert_ten_exact_runs(tx2, 'lossless', TWENTY_SINKS, ETF_SIZE)


def test_plain_recording_of_the_same_program_admits_its_loss(tx2):
    assert 'trace was lost' in tx2['lossy'].check().stderr
    assert not report(tx2, 'lossy')['complete']


def test_lossless_without_privilege_uses_one_cpu_of_each_socket(tx2):
    result = report(tx2, 'unprivileged')
    assert_exact(result, **leaves(20000))
    assert cpus_in(result) == {0, 2}


def test_lossless_with_a_filter(tx2):
    assert_exact(report(tx2, 'filtered'), leaf0=0, leaf1=0, leaf2=12000)


def test_kernel_at_el2(tx2):
    assert_exact(report(tx2, 'kernel'), getppid=100, __arm64_sys_getppid=100)


def test_an_attached_process_gets_its_cpus_back(tx2):
    assert [line.split()[-1] for line in tx2['attach'].check().stdout.splitlines()] == ['c', 'f']
    assert calls(report(tx2, 'attach'))['leaf'] >= 1000
