"""A trace decoded against another build of its program must not pass for complete."""
import pytest
from support import ROOT, cross_compile, cstrace, gap_causes, profile

SOURCE = (ROOT / 'samples/demo.c').read_text()
REBUILDS = {
    'optimised': (SOURCE, '-O2'),
    'one more test': (SOURCE.replace('if (score < 0) {', 'if (score < 0 || score > 100) {'), '-O0'),
}


def build(folder, source, *flags):
    (folder / 'app.c').write_text(source)
    return cross_compile(folder / 'app', folder / 'app.c', *flags)


@pytest.mark.parametrize('build_id', ['sha1', 'none'])
@pytest.mark.parametrize('rebuild', REBUILDS)
def test_a_rebuilt_copy_is_caught(tmp_path, rebuild, build_id):
    program = build(tmp_path, SOURCE, f'-Wl,--build-id={build_id}')
    cstrace('record', '--emulate', '--', program, cwd=tmp_path)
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
