"""Both generations of lcov read our tracefiles without complaint, whatever the optimiser did."""
import pytest
from coverage_support import PATHS, PROGRAMS, build, lcov, record
from random_source import random_source
from support import ROOT, cstrace

# A lambda that never runs, with lines that do run after it, and one that shares its line with one that does.
LAMBDAS = ('#include <functional>\nvolatile int sink;\nstd::function<void()> later, sooner;\nint main() {\n'
           '  later = [] {\n    sink = 1;\n  };\n  sink = 2;\n  sooner = [] { sink = 3; };\n}\n')


@pytest.fixture(scope='module')
def tracefiles(tmp_path_factory):
    paths = []
    for compiler, level in ('gcc', '-O0'), ('gcc', '-O2'), ('clang', '-O2'):
        folder = tmp_path_factory.mktemp(compiler + level)
        programs = [build(folder, compiler, level, ROOT / 'samples/tokens.c', name='tokens'),
                    build(folder, compiler, level, PATHS, name='paths'),
                    build(folder, compiler, level, PROGRAMS / 'coverage_shapes.cpp', name='shapes'),
                    build(folder, compiler, level, name='lambdas', sources={'lambdas.cpp': LAMBDAS}),
                    build(folder, compiler, level, name='random', sources={'random.cpp': random_source(1, cxx=True)})]
        paths.append(folder / 'coverage.info')
        cstrace('coverage', *(record(program, '1') for program in programs), '-o', paths[-1])
    return paths


def test_lcov_1(tracefiles, tmp_path):
    for path in tracefiles:
        assert lcov('genhtml', '--branch-coverage', '-o', tmp_path, path).stderr == ''


def test_lcov_2(tracefiles, tmp_path):
    for path in tracefiles:
        done = lcov('genhtml', '--branch-coverage', '-o', tmp_path, path, version=2)
        assert 'branches' in done.stdout and 'inconsistent' not in done.stderr
