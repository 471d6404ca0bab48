"""Files that earlier releases wrote must keep opening. Each folder of tests/formats holds one release's, made with:

    aarch64-linux-gnu-gcc -O1 -g -static -nostdlib -ffile-prefix-map=$PWD=. -Wl,--build-id,-z,max-page-size=4096 \\
        -o tiny tiny.c
    cstrace record --emulate -o tiny.data -- ./tiny
    cstrace archive tiny.data -o tiny.cstrace
    cstrace profile tiny.data --format json -o tiny.json
    cstrace coverage tiny.data --root . --format json=tiny-coverage.json --format lcov=tiny-coverage.info

Add a folder when a format changes, and never rewrite one.
"""
import pytest

from support import ROOT, calls, cstrace, profile, run, tool

RELEASES = sorted(path.parent for path in ROOT.glob('tests/formats/*/tiny.data'))


@pytest.mark.parametrize('name', ['tiny.data', 'tiny.cstrace', 'tiny.json'])
@pytest.mark.parametrize('release', RELEASES, ids=lambda path: path.name)
def test_stored_files_open(release, name):
    report = profile(release / name, *(['--symfs', release] if name == 'tiny.data' else []))
    assert calls(report) == {'_start': 1, 'leaf': 100, 'sometimes': 25}
    assert report['complete'] and report['emulated']


@pytest.mark.parametrize('name', ['select.cstrace', 'select.json'])
def test_stored_conditions_and_generated_code_open(name):
    """These were made likewise, from select.c."""
    report = profile(ROOT / 'tests/formats/0.2' / name, '--require-complete')
    program, generated = report['binaries']
    assert report['conditions_measured']
    assert [(each['held'], each['failed']) for each in program['conditions']] == [(3, 7)]
    assert (generated['path'], generated['instructions']) == ('[jit]', 2)


def test_a_stored_binary_and_jitdump_open():
    """From samples/jit.c with no build ID, by `cstrace record --emulate -- sh -c './jit jitdump; rm jit'`."""
    found = calls(profile(ROOT / 'tests/formats/0.2/jit.data.xz'))
    assert [found[name] for name in ('main', 'add_9', 'add_19')] == [1, 100, 100]


@pytest.mark.parametrize('name', ['runs', 'deleted.data'])
def test_stored_copies_of_binaries_open(name):
    """Made with `record --emulate -o runs/ -- ./tiny`, and with `-o deleted.data -- sh -c './tiny; rm tiny'`."""
    report = profile(ROOT / 'tests/formats/0.2' / name, '--require-complete')
    assert calls(report) == {'_start': 1, 'leaf': 100, 'sometimes': 25}


def test_a_compressed_profile_is_the_plain_one_in_zstd(tmp_path):
    trace, packed = ROOT / 'tests/formats/0.1/tiny.cstrace', tmp_path / 'tiny.json.zst'
    cstrace('profile', trace, '-o', packed)
    assert run(tool('zstd'), '-dc', packed).stdout == cstrace('profile', trace, '--format', 'json').stdout
    assert profile(packed.rename(tmp_path / 'any name')) == profile(trace)
    assert '--format json' in cstrace('profile', trace, '--format', 'folded', '-o', packed, status=2).stderr


def test_a_profile_that_zstd_compressed_opens_unless_it_is_cut(tmp_path):
    plain, packed = ROOT / 'tests/formats/0.1/tiny.json', tmp_path / 'tiny.json.zst'
    run(tool('zstd'), plain, '-o', packed)
    assert profile(packed) == profile(plain)
    whole = packed.read_bytes()
    for size in (len(whole) // 2, len(whole) - 1):
        packed.write_bytes(whole[:size])
        assert 'cut short' in cstrace('profile', packed, status=2).stderr
