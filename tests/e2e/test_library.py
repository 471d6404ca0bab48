"""libcstrace and the Python package, installed away from the checkout, under the samples that use them."""
import json
import os
import re
import shlex
import shutil
import sys
from collections import Counter

import pytest

from recordings import PROGRAMS, from_board
from support import CSTRACE, ROOT, cstrace, run, tool

BUILD = CSTRACE.parent
TINY = ROOT / 'tests/formats/0.1/tiny.cstrace'


@pytest.fixture(scope='module')
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp('library')
    run(tool('cmake'), '--install', BUILD, '--prefix', folder / 'first')
    return (folder / 'first').rename(folder / 'moved here')


@pytest.fixture
def samples(prefix, tmp_path):
    return shutil.copytree(prefix / 'share/doc/cstrace/samples/library', tmp_path / 'samples')


def built_with_pkg_config(prefix, source, program):
    flags = run(tool('pkg-config'), '--cflags', '--libs', 'cstrace',
                env=os.environ | {'PKG_CONFIG_PATH': str(prefix / 'lib/pkgconfig')}).stdout
    run(tool('g++'), '-std=c++20', '-Wall', '-Werror', source, '-o', program, *shlex.split(flags),
        f'-Wl,-rpath,{prefix}/lib')
    return program


def test_the_cxx_sample_builds_with_find_package(prefix, samples):
    assert run('cmake', '-S', samples, '-B', samples / 'b', f'-DCMAKE_PREFIX_PATH={prefix}').stderr == ''
    run('cmake', '--build', samples / 'b')
    lines = run(samples / 'b/hottest_edges', TINY).stdout
    assert re.search(r'^ +100  _start \(\S*tiny.c:\d+\) -> leaf \(', lines, re.MULTILINE)
    assert re.search(r'^ +25  sometimes \(\S*tiny.c:\d+\) -> _start \(', lines, re.MULTILINE)
    assert 'cannot open absent' in run(samples / 'b/hottest_edges', 'absent', status=2).stderr


def test_a_program_builds_with_pkg_config_and_can_listen_cancel_and_seek(prefix, tmp_path):
    program = built_with_pkg_config(prefix, PROGRAMS / 'uses_library.cpp', tmp_path / 'uses_library')
    path, _, symfs = from_board('dlopen')
    lines = cstrace('decode', '--format', 'jsonl', path, '--symfs', symfs).stdout.splitlines()
    events = Counter(json.loads(line)['type'] for line in lines)
    first = next(event for event in map(json.loads, lines) if event['type'] == 'run')
    assert run(program, path, symfs).stdout.splitlines() == [
        'cancelled', f'{events["run"]} runs, {events["exception"]} exceptions, {events["gap"]} gaps',
        'stopped after 3 gaps', f'starts at {first["binary_address"]}']


def test_the_installation_does_not_lead_back_to_the_checkout(prefix):
    for path in [*prefix.glob('lib/cmake/*/*'), *prefix.glob('lib/pkgconfig/*')]:
        assert str(ROOT) not in path.read_text()
    assert 'PATH' not in run(tool('readelf'), '--dynamic', prefix / 'lib/libcstrace.so').stdout


def test_the_library_exports_only_its_interface_and_cannot_exit_print_or_fork(prefix):
    def symbols(which):
        return run(tool('nm'), '-DCj', which, prefix / 'lib/libcstrace.so').stdout.splitlines()

    exported = symbols('--defined-only')
    assert exported and all(re.match('(typeinfo (name )?for |vtable for )?cstrace::v0::', name) for name in exported)
    imported = {name.partition('@')[0] for name in symbols('--undefined-only')}
    assert 'mmap' in imported or 'mmap64' in imported
    assert not imported & {'exit', '_exit', 'fork', 'vfork', 'posix_spawn', 'system', 'popen', 'stdout', 'stderr',
                           'std::cout', 'std::cerr', 'printf', 'puts', 'sigaction', 'signal', 'setenv', 'chdir'}
    for header in prefix.glob('include/cstrace/*'):
        assert not re.search(r'#include (?!<[a-z_]+>|"cstrace/)', header.read_text())


def test_the_python_sample_runs_from_a_wheel(samples, tmp_path):
    """The new environment takes pip, NumPy and Matplotlib from the system, since a test may download nothing."""
    run(sys.executable, '-m', 'venv', '--system-site-packages', '--without-pip', tmp_path / 'venv')
    python, alone = tmp_path / 'venv/bin/python', {'cwd': tmp_path, 'env': {'PATH': os.environ['PATH']}}
    run(python, '-m', 'pip', 'install', '--isolated', '--disable-pip-version-check', '--no-index', '--no-cache-dir',
        '--config-settings', f'build-dir={BUILD}', ROOT, **alone)
    assert run(python, '-c', 'import cstrace; print(cstrace.__file__)', **alone).stdout.startswith(str(tmp_path))
    assert not any(path.is_symlink() for path in tmp_path.glob('venv/lib/*/*/cstrace/*'))
    done = run(python, samples / 'calls_over_time.py', TINY, 'calls.svg', **alone)
    assert done.stdout.split() == ['100', 'leaf', '25', 'sometimes', '1', '_start']
    assert 'sometimes' in (tmp_path / 'calls.svg').read_text()
