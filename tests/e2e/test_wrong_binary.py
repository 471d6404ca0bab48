"""A trace decoded against another build of its program must not pass for complete."""
import pytest
from recordings import PROGRAMS
from support import ROOT, cross_compile, cstrace, gap_causes, profile, run, tool

SOURCE = (ROOT / 'samples/demo.c').read_text()
REBUILDS = {
    'optimised': (SOURCE, '-O2'),
    'one more test': (SOURCE.replace('if (score < 0) {', 'if (score < 0 || score > 100) {'), '-O0'),
}


def build(folder, source, *flags):
    (folder / 'app.c').write_text(source)
    return cross_compile(folder / 'app', folder / 'app.c', *flags)


def forget_code_hashes(trace):
    """Leaves what perf would have recorded."""
    trace.write_bytes(trace.read_bytes().replace(b'code-hash', b'some-note').replace(b'CSTRHASH', bytes(8)))


@pytest.mark.parametrize('build_id', ['sha1', 'none'])
@pytest.mark.parametrize('rebuild', REBUILDS)
def test_a_rebuilt_copy_is_caught(tmp_path, rebuild, build_id):
    program = build(tmp_path, SOURCE, f'-Wl,--build-id={build_id}')
    cstrace('record', '--emulate', '--', program, cwd=tmp_path)
    forget_code_hashes(tmp_path / 'perf.data')
    assert profile(cwd=tmp_path)['complete']

    build(tmp_path, *REBUILDS[rebuild], f'-Wl,--build-id={build_id}')
    for engine in 'opencsd', 'block':
        report = profile('--engine', engine, '--verify', cwd=tmp_path)
        assert not report['complete'] and 'wrong-code' in gap_causes(report)
        assert str(program) in [gap['detail'] for gap in report['gaps'] if gap['cause'] == 'wrong-code']
        listing = cstrace('decode', '--engine', engine, '--require-complete', cwd=tmp_path, status=1)
        assert str(program) in listing.stderr


def test_builds_with_no_build_id_are_never_added_by_address(tmp_path):
    for level in '-O0', '-O2':
        cstrace('record', '--emulate', '--', build(tmp_path, SOURCE, level, '-Wl,--build-id=none'), cwd=tmp_path)
        cstrace('profile', '--format', 'json', '-o', f'app{level}.json', cwd=tmp_path)
    merged = profile('app-O0.json', 'app-O2.json', 'app-O0.json', '--binary', 'app', cwd=tmp_path)
    mains = [f['calls'] for binary in merged['binaries'] for f in binary['functions'] if f['name'] == 'main']
    assert sorted(mains) == [1, 2]


def test_an_edit_that_keeps_every_branch_is_caught_and_stripping_is_no_edit(tmp_path):
    program = build(tmp_path, SOURCE, '-Wl,--build-id=none')
    cstrace('record', '--emulate', '--', program, cwd=tmp_path)
    run(tool('aarch64-linux-gnu-strip'), program)
    assert profile(cwd=tmp_path)['complete']
    build(tmp_path, SOURCE.replace('score < 0', 'score > 0'), '-Wl,--build-id=none')
    assert gap_causes(profile(cwd=tmp_path)) == {'wrong-code'}
    assert str(program) in cstrace('profile', '--format', 'llvm', cwd=tmp_path, status=2).stderr


def test_one_file_does_not_stand_for_two_of_its_name(tmp_path):
    libraries = []
    for name in 'first', 'second':
        (tmp_path / name).mkdir()
        libraries.append(cross_compile(tmp_path / name / 'plugin.so', '-shared', '-fPIC', '-Wl,--build-id=none',
                                       f'-DNAME={name}', '-DSTEPS=3', PROGRAMS / 'emulated_library.c'))
    program = cross_compile(tmp_path / 'app', PROGRAMS / 'emulated.c')
    cstrace('record', '--emulate', '--', program, 'libraries', *libraries, cwd=tmp_path)
    forget_code_hashes(tmp_path / 'perf.data')
    report = profile('--symfs', tmp_path / 'first', cwd=tmp_path)
    assert {gap['detail'] for gap in report['gaps'] if 'whole path' in gap['explanation']} == set(map(str, libraries))


def test_diff_refuses_two_builds_with_no_build_id(tmp_path):
    for level in '-O0', '-O2':
        (tmp_path / level).mkdir()
        program = build(tmp_path / level, SOURCE, level, '-Wl,--build-id=none')
        cstrace('record', '--emulate', '--', program, cwd=tmp_path)
    assert 'different builds' in cstrace('diff', 'perf.data.old', 'perf.data', cwd=tmp_path, status=2).stderr
