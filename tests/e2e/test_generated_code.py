"""Code from JIT compilers, under the emulator. The counts are those in the source of samples/jit.c."""
import re
from pathlib import Path

import pytest

from support import ROOT, cross_compile, cstrace, profile, run, tool


@pytest.fixture(scope='module')
def jit(tmp_path_factory):
    return cross_compile(tmp_path_factory.mktemp('jit') / 'jit', '-O1', ROOT / 'samples/jit.c')


def generated_functions(report):
    assert report['complete']
    return {function['name']: (function['calls'], function['instructions'])
            for binary in report['binaries'] if binary['path'] == '[jit]' for function in binary['functions']}


def test_a_jitdump_names_each_version_and_travels_in_the_recording(jit, tmp_path):
    cstrace('record', '--emulate', '--', jit, 'jitdump', cwd=tmp_path)
    [dump] = tmp_path.glob('jit-*.dump')
    dump.unlink()
    cstrace('archive', '-o', 'run.cstrace', cwd=tmp_path)
    for trace in 'perf.data', 'run.cstrace':
        report = profile(tmp_path / trace, '--verify')
        assert generated_functions(report) == {'add_9': (100, 1000), 'add_19': (100, 2000)}
    listing = cstrace('decode', '--disasm', '--function', 'add_19', cwd=tmp_path).stdout
    assert len(re.findall(r'add +x0, x0, #1', listing)) == 1900
    mappings = run(tool('perf'), 'script', '--itrace=e', '--show-mmap-events', '-i', 'perf.data', cwd=tmp_path).stdout
    assert mappings.count('[0x10000000(') == 2


def test_a_perf_map_names_the_code(jit, tmp_path):
    cstrace('record', '--emulate', '--', jit, 'map', cwd=tmp_path)
    report = profile(tmp_path / 'perf.data')
    Path(f'/tmp/perf-{report["threads"][0]["pid"]}.map').unlink()
    assert generated_functions(report) == {'add_9': (100, 1000)}
