"""Random programs, built in six ways, against gcov at -O0. For a longer run, set CSTRACE_SEEDS to their number."""
import os

import pytest
from coverage_support import COMPILERS, build, coverage, record
from gcov_comparison import compare_lines, read_gcov
from random_source import random_source
from support import run, tool

SEEDS = range(int(os.environ.get('CSTRACE_SEEDS', 1)))


@pytest.fixture(scope='module', params=['c', 'cpp'])
def programs(request, tmp_path_factory):
    """For each seed, a source and what gcov counts of it."""
    all = []
    for seed in SEEDS:
        source = tmp_path_factory.mktemp(f'seed{seed}-').resolve() / f'random.{request.param}'
        source.write_text(random_source(seed, cxx=request.param == 'cpp'))
        counted = build(source.parent, 'gcc', '-O0', '--coverage', source.name, name='counted')
        run(tool('qemu-aarch64'), '-L', '/usr/aarch64-linux-gnu', counted, seed)
        all.append((str(seed), source, read_gcov(source.parent.glob('*.gcda'), source.parent)))
    return all


@pytest.mark.parametrize('level', ['-O0', '-O2', '-Os'])
@pytest.mark.parametrize('compiler', COMPILERS)
def test_lines_agree_with_gcov(programs, compiler, level):
    lines, unmeasured, wrong = 0, 0, []
    for seed, source, gcov in programs:
        program = build(source.parent, compiler, level, source.name, name=compiler + level)
        found = compare_lines(coverage(record(program, seed), cwd=source.parent), gcov)
        text = source.read_text().splitlines()
        lines += found.lines
        unmeasured += len(found.unmeasured)
        # Which jump or destructor belongs to a closing brace is each compiler's own choice.
        wrong += [f'{source}:{line}: {who}: {text[line - 1].strip()}'
                  for who, places in (('only we cover', found.only_we_cover), ('only gcov', found.only_gcov_covers))
                  for _, line in places if not text[line - 1].strip().startswith('}')]
    print(f'{lines} lines, {unmeasured} unmeasured, {len(wrong)} disagree', *wrong, sep='\n')
    assert lines > 100 * len(programs)
    assert len(wrong) <= (0 if level == '-O0' else 0.01 * lines)
    assert unmeasured <= (0 if level == '-O0' else 0.1 * lines)
