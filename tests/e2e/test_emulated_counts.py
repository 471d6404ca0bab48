"""An emulated recording decodes to what QEMU itself counted, at every address."""
import pytest

from qemu_truth import differences, record_and_count
from random_program import random_program
from support import ROOT, cross_compile, cstrace, profile, run, tool

# Each gives more than one fragment.
SAMPLES = {'mix.c': 1, 'interp.c': 300, 'bigcxx.cpp': 1}


def perf_total(trace):
    count = 'set -o pipefail; "$0" script --itrace=i1i -F ip -i "$1" | wc -l'
    return int(run('bash', '-c', count, tool('perf'), trace).stdout)


@pytest.fixture(scope='module', params=SAMPLES)
def sample(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp('sample')
    compiler = 'aarch64-linux-gnu-g++' if request.param.endswith('.cpp') else 'aarch64-linux-gnu-gcc'
    program = cross_compile(folder / 'sample', '-O1', ROOT / 'samples' / request.param, compiler=compiler)
    _, truth = record_and_count(folder / 'perf.data', program, SAMPLES[request.param])
    return folder / 'perf.data', truth


@pytest.mark.parametrize('engine', ['block', 'opencsd'])
def test_sample_matches_qemu_at_every_address(sample, engine):
    trace, truth = sample
    report = profile(trace, '--engine', engine)
    assert report['complete']
    assert report['instructions'] == truth.total() > 1_000_000
    assert differences(report, truth) == {}


def test_perf_reads_the_same_total(sample):
    trace, truth = sample
    assert perf_total(trace) == truth.total()


def test_indirect_branches_keep_their_targets_across_fragments(tmp_path):
    # Nothing but indirect branches, so that no fragment can end at a convenient place.
    hops = 'adr x1, 1f\nbr x1\n.skip 600\n1:\n' * 4
    (tmp_path / 'hops.s').write_text(
        '.global _start\n_start: ldr x0, =60000\n'
        f'top:\n{hops}subs x0, x0, #1\nadr x1, top\nadr x2, done\ncsel x1, x1, x2, ne\nbr x1\n'
        'done: mov x8, #94\nsvc #0\n')
    program = cross_compile(tmp_path / 'hops', '-nostdlib', '-static', tmp_path / 'hops.s')
    done, truth = record_and_count(tmp_path / 'perf.data', program)
    assert ' 1 fragment ' not in done.stderr
    for engine in ('block', 'opencsd'):
        report = profile(tmp_path / 'perf.data', '--engine', engine)
        assert differences(report, truth) == {}
        assert sorted(edge['count'] for edge in report['binaries'][0]['edges']) == [1, 59999] + [60000] * 4


def test_timestamps_change_no_count(tmp_path):
    program = cross_compile(tmp_path / 'interp', '-O2', '-static', ROOT / 'samples/interp.c')
    _, truth = record_and_count(tmp_path / 'perf.data', program, 200, options=['--timestamps'])
    assert differences(profile(tmp_path / 'perf.data', '--verify'), truth) == {}
    assert perf_total(tmp_path / 'perf.data') == truth.total()
    assert 'TIMESTAMP' in cstrace('decode', '--packets', tmp_path / 'perf.data').stdout.upper()


@pytest.mark.parametrize('seed', range(12))
def test_random_program_verifies_and_matches_qemu(tmp_path, seed):
    (tmp_path / 'random.s').write_text(random_program(seed))
    program = cross_compile(tmp_path / 'random', '-nostdlib', '-static', tmp_path / 'random.s')
    _, truth = record_and_count(tmp_path / 'perf.data', program, options=['--timestamps'] if seed % 3 == 0 else [])
    report = profile(tmp_path / 'perf.data', '--verify')
    assert report['complete']
    assert report['instructions'] > 10_000
    assert differences(report, truth) == {}
