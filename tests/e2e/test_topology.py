"""The graph, the plan and the refusals, on generated sysfs trees and on the corpus's copies of real ones."""
import ctypes
import json
import os
import re
import tarfile

import pytest

import sysfs_trees as trees
from support import corpus, cstrace, run, tool

OWN_FAILURE = 125


def graph(root):
    return json.loads(cstrace('topology', '--sysfs', root, '--format', 'json').stdout)


def dry_run(tree, *options, status=0):
    return cstrace('record', '--dry-run', '--sysfs', tree.root, *options, status=status)


def plan(tree, *options):
    """Each sink of the plan, with its CPUs."""
    return {sink: cpus for cpus, sink in re.findall(r'^CPUs? (\S+) -> (\S+)', dry_run(tree, *options).stdout, re.M)}


def refusal(tree, *options):
    return dry_run(tree, *options, status=OWN_FAILURE).stderr


def how_many(cpus):
    ranges = [[int(end) for end in part.split('-')] for part in cpus.split(',')]
    return sum(ends[-1] - ends[0] + 1 for ends in ranges)


def doctor(root, status):
    report = json.loads(cstrace('doctor', '--sysfs', root, '--format', 'json', status=status).stdout)
    return {check['name']: check for check in report['checks']}


@pytest.fixture(scope='module')
def thunderx2(tmp_path_factory):
    return trees.thunderx2(tmp_path_factory.mktemp('thunderx2'))


def test_no_sink_of_a_thunderx2_is_reached_by_every_cpu(thunderx2):
    devices = {device['name']: device for device in graph(thunderx2.root)['devices']}
    assert devices['vendor_agg1']['type'] == 'link'
    assert devices['tmc_etf0']['reached_by'] == list(range(128))
    assert devices['tmc_etf1']['reached_by'] == list(range(128, 256))
    text = cstrace('topology', '--sysfs', thunderx2.root).stdout
    assert 'etm128..etm255 (ETM, CPUs 128-255)' in text and len(text.splitlines()) < 20


def test_each_socket_gets_its_own_sink_and_as_many_cpus_as_it_has_trace_ids(thunderx2):
    assert {sink: how_many(cpus) for sink, cpus in plan(thunderx2).items()} == {'tmc_etf0': 111, 'tmc_etf1': 111}
    assert 'only 111 trace IDs' in dry_run(thunderx2).stderr
    assert plan(thunderx2, '-C', '120-135') == {'tmc_etf0': '120-127', 'tmc_etf1': '128-135'}
    assert 'only 111 trace IDs' in refusal(thunderx2, '-C', '0-127')


def test_a_kernel_with_fixed_trace_ids_is_given_only_cpus_whose_id_is_valid(tmp_path):
    tree = trees.thunderx2(tmp_path, trees.FORMAT_6_1)
    assert plan(tree, '-C', '0-47') == {'tmc_etf0': '0-47'}
    assert 'no valid trace ID' in refusal(tree, '-C', '48')  # 0x10 + 2 x 48 is reserved
    assert 'no valid trace ID' in refusal(tree, '-C', '0,64')  # seven bits of it are the same


def test_a_named_sink_keeps_the_workload_on_its_socket(thunderx2):
    assert list(plan(thunderx2, '--sink', 'etf1')) == ['tmc_etf1']
    assert 'keeping the workload on CPUs 128-' in dry_run(thunderx2, '--sink', 'etf1').stderr
    assert 'CPU 200: no path to tmc_etf0, only to tmc_etf1' in refusal(thunderx2, '--sink', 'etf0', '-C', '200')


@pytest.mark.parametrize('terms, config', [({}, '0x4000'), (trees.AT_EL2, '0x8000')])
def test_the_thread_id_bit_is_the_one_that_this_kernel_names(tmp_path, terms, config):
    text = dry_run(trees.two_clusters(tmp_path, terms={**trees.FORMAT_6_12, **terms})).stdout
    assert f'type=9 config={config} ' in text and f'sinkid {trees.sink_id("tmc_etr0"):#x}' in text


def test_each_ete_gets_its_own_trbe(tmp_path):
    tree = trees.with_trbe(tmp_path)
    assert plan(tree) == plan(tree, '--sink', 'trbe') == {f'trbe{cpu}': str(cpu) for cpu in range(8)}
    assert plan(tree, '--sink', 'trbe5') == {'trbe5': '5'}
    assert "only to each CPU's own TRBE" in refusal(tree, '--sink', 'trbe5', '-C', '4-5')


def test_an_ete_with_no_trbe_is_told_of_kpti(tmp_path):
    assert 'kpti=off' in refusal(trees.with_trbe(tmp_path, buffers=[]))


def test_a_trbe_needs_no_valid_trace_id(tmp_path):
    assert len(plan(trees.with_trbe(tmp_path, range(128), cpus=128, terms=trees.FORMAT_6_1))) == 128


def test_a_trbe_driver_that_has_refused_is_not_to_be_loaded_again(tmp_path):
    tree = trees.with_trbe(tmp_path, buffers=[])
    tree.loaded('coresight-trbe')
    tree.without_driver('trbe', 'arm,trace-buffer-extension')
    advice = refusal(tree) + json.dumps(doctor(tree.root, 1))
    assert 'kpti=off' in advice and 'modprobe' not in advice


def test_a_trbe_that_the_firmware_keeps_is_not_blamed_on_the_driver(tmp_path):
    tree = trees.with_trbe(tmp_path, buffers=range(7))
    tree.loaded('coresight-trbe')
    advice = refusal(tree, '-C', '7')
    assert 'the firmware keeps it' in advice and 'modprobe' not in advice and 'kpti' not in advice


def test_doctor_names_the_cpus_that_record_leaves_out(thunderx2):
    check = doctor(thunderx2.root, None)['trace-ids']
    assert check['verdict'] == 'warning' and 'CPUs 111-127,239-255: a sink has only 111' in check['finding']
    assert 'CPUs 111-127,239-255 left out' in dry_run(thunderx2, '-a').stdout


def test_the_size_of_an_smb_is_read(tmp_path):
    tree = trees.Sysfs(tmp_path, '0')
    tree.sink('ultra_smb0')
    trees.write(tree.devices['ultra_smb0'] / 'mgmt/buf_size', '0x800000')
    tree.unit('etm0', 0, 'ultra_smb0')
    assert 'ultra_smb0 (SMB, 8 MiB' in dry_run(tree).stdout


def test_guests_are_not_traced(tmp_path):
    assert 'exclude_guest=1' in dry_run(trees.with_trbe(tmp_path)).stdout


def test_a_bundle_from_a_machine_that_cannot_trace_says_why(tmp_path):
    tree = trees.with_trbe(tmp_path / 'sys', buffers=[])
    bundle = ['doctor', '--sysfs', tree.root, '--bundle', tmp_path / 'report']
    assert cstrace(*bundle, status=1).stdout == (tmp_path / 'report/doctor.txt').read_text()
    assert 'the ETE has no TRBE' in (tmp_path / 'report/record.txt').read_text()
    assert json.loads((tmp_path / 'report/topology.json').read_text()) == graph(tree.root)
    assert 'is not empty' in cstrace(*bundle, status=2).stderr


@pytest.mark.parametrize('names, options', [
    (trees.MODERN_NAMES, {}),
    (trees.ANDROID_NAMES, {'terms': trees.FORMAT_6_1}),
    (trees.ADDRESS_NAMES, {'terms': trees.FORMAT_6_1, 'links': 'device-tree'}),
], ids=['modern', 'android', 'addresses'])
def test_etr0_is_whatever_this_kernel_calls_it(tmp_path, names, options):
    tree = trees.two_clusters(tmp_path, names, **options)
    assert graph(tree.root)['links'] == options.get('links', 'connections')
    assert plan(tree) == plan(tree, '--sink', 'etr0') == plan(tree, '--sink', names['etr']) == {names['etr']: '0-3'}
    assert plan(tree, '--sink', 'etf0') == {names['etf']: '0-3'}
    assert 'off the chip' in refusal(tree, '--sink', 'tpiu0')


def test_a_kernel_that_cannot_share_a_sink_gets_one_cpu(tmp_path):
    tree = trees.two_clusters(tmp_path, trees.ADDRESS_NAMES, terms=trees.FORMAT_4_18, links='device-tree')
    assert plan(tree) == {'20070000.etr': '0'}
    assert 'a sink serves only one CPU on this kernel' in refusal(tree, '-C', '0-1')
    assert doctor(tree.root, None)['vhe']['verdict'] == 'warning'


def test_links_that_show_nowhere_are_said_to_be_unknown(tmp_path):
    tree = trees.two_clusters(tmp_path, terms=trees.FORMAT_6_1, links=None)
    assert graph(tree.root)['links'] == 'unknown'
    assert 'asks the kernel' in dry_run(tree).stderr


def test_a_mistyped_sink_gets_the_nearest(tmp_path):
    tree = trees.two_clusters(tmp_path)
    assert 'did you mean etr0?' in refusal(tree, '--sink', 'ert0')
    assert 'this machine has tmc_etf0, tmc_etr0' in refusal(tree, '--sink', 'memory')


def test_a_funnel_with_no_driver_cuts_its_cpus_off(tmp_path):
    tree = trees.two_clusters(tmp_path, missing_funnel=1)
    assert plan(tree) == {'tmc_etr0': '0-1'}
    assert 'no driver has taken 230c0000.funnel: run `modprobe -a coresight-funnel`' in refusal(tree, '-C', '2')
    assert 'dead end' in cstrace('topology', '--sysfs', tree.root).stdout
    assert 'coresight-funnel' in doctor(tree.root, None)['path']['fix']


def test_helpers_carry_no_trace(tmp_path):
    tree = trees.two_clusters(tmp_path)
    catu = tree.device('catu0', 'helper')
    tree.connect(tree.devices['tmc_etr0'], 0, catu)
    trees.link(tree.devices['etm0'] / 'connections/cti_cpu0', tree.device('cti_cpu0', 'ect'))
    assert plan(tree) == {'tmc_etr0': '0-3'}
    text = cstrace('topology', '--sysfs', tree.root).stdout
    assert 'Not on the path of trace: 1 CATU' in text and re.search(r'^tmc_etr0 \(ETR', text, re.M)


def test_an_offline_cpu_is_left_out(tmp_path):
    tree = trees.two_clusters(tmp_path, online='0-2')
    assert plan(tree) == {'tmc_etr0': '0-2'}
    assert 'CPU 3 is offline' in refusal(tree, '-C', '3')


def test_no_unsafe_file_is_opened(tmp_path):
    tree = trees.two_clusters(tmp_path, online='0-2')
    libc, on_open = ctypes.CDLL(None), 0x20
    watcher = libc.inotify_init1(os.O_NONBLOCK)
    safe = tree.devices['etm0'] / 'trcidr/trcidr0'
    offline = [tree.devices['etm3'] / file for file in trees.ETM_V4_2]
    watched = {libc.inotify_add_watch(watcher, bytes(path), on_open): path for path in [safe, *tree.unsafe, *offline]}
    graph(tree.root), plan(tree), doctor(tree.root, None)
    events = memoryview(os.read(watcher, 1 << 16)).cast('i')
    os.close(watcher)
    assert {watched[number] for number in events[::4]} == {safe}


@pytest.mark.parametrize('files, name, words', [
    ({}, 'driver', 'modprobe'),
    ({'bus/coresight/uevent': ''}, 'firmware', 'device tree'),
    ({'class/dmi/id/sys_vendor': 'Amazon EC2'}, 'virtual-machine', 'bare-metal'),
])
def test_a_machine_with_no_trace_hardware_is_told_why(tmp_path, files, name, words):
    for file, text in {'devices/system/cpu/online': '0-3', **files}.items():
        trees.write(tmp_path / file, text)
    check = doctor(tmp_path, 1)[name]
    assert check['verdict'] == 'failure' and words in check['fix']
    message = cstrace('record', '--sysfs', tmp_path, '--', 'true', status=OWN_FAILURE, cwd=tmp_path).stderr
    assert '--emulate' in message and '-e cycles' in message


def test_names_stay_text_in_dot(tmp_path):
    tree = trees.two_clusters(tmp_path, {**trees.MODERN_NAMES, 'replicator': 'a"];x[label="<b>\\'})
    text = cstrace('topology', '--sysfs', tree.root, '--format', 'dot').stdout
    drawn = json.loads(run(tool('dot'), '-Tjson', input=text).stdout)
    assert (len(drawn['objects']), len(drawn['edges'])) == (10, 9)


@pytest.mark.parametrize('board, kernel_el, sinks', [
    ('juno', 1, [['tmc_etr0', 'tmc_etf0']] * 4),
    ('two-socket', 2, [['tmc_etf0']] * 2 + [['tmc_etf1']] * 2),
])
def test_what_the_real_drivers_show(tmp_path, board, kernel_el, sinks):
    with tarfile.open(corpus(f'sysfs/{board}.tar.gz')) as archive:
        archive.extractall(tmp_path)
    found = graph(tmp_path / 'sys')
    assert (found['kernel_el'], [cpu['sinks'] for cpu in found['cpus']]) == (kernel_el, sinks)
