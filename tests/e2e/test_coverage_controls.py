"""Recording, gates, choosing files, merging and baselines."""
import json
import os
import re
import shutil

import pytest
from coverage_support import PATHS, build, coverage, line_with, lines_of, outcomes, record
from support import CSTRACE, ROOT, cross_compile, cstrace, run, tool


@pytest.fixture(scope='module')
def program(tmp_path_factory):
    return cross_compile(tmp_path_factory.mktemp('controls') / 'paths', PATHS)


@pytest.fixture(scope='module')
def apples(program):
    return record(program, 'aax')


@pytest.fixture(scope='module')
def bananas(program):
    return record(program, 'b')


def test_one_command_records_and_reports(program, tmp_path):
    done = cstrace('coverage', '--emulate', '--format', 'json', '--', program, 'aab', cwd=tmp_path,
                   env={**os.environ, 'TMPDIR': str(tmp_path)})
    assert outcomes(lines_of(json.loads(done.stdout), PATHS.name)[line_with(PATHS, "== 'a'")]) == [1, 2]
    assert 'banana' in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_failing_workload_fails_the_command_after_the_report(program, tmp_path):
    done = cstrace('coverage', '--emulate', '-o', tmp_path / 'out.info', '--', program, 'f', status=1)
    assert 'failed with status 3' in done.stderr
    assert f'DA:{line_with(PATHS, "status = 3")},1\n' in (tmp_path / 'out.info').read_text()


@pytest.mark.parametrize('mistake, message', [
    (['--format', 'lcvo'], 'did you mean lcov'),
    (['--format', 'lcov', '--format', 'json'], 'standard output'),
    (['--format', 'html=absent/out.html'], 'cannot write'),
    (['--fail-under-branch', '101'], 'percentage'),
    (['--source-map', 'old'], 'OLD=NEW'),
    (['--root', 'absent'], 'not a folder'),
    (['--baseline', PATHS], 'not a coverage report'),
    (['--fail-on-regression'], '--baseline'),
])
def test_mistakes_are_found_before_the_workload_runs(program, tmp_path, mistake, message):
    done = cstrace('coverage', '--emulate', *mistake, '--', program, 'a', status=2, cwd=tmp_path)
    assert message in done.stderr
    assert 'apple' not in done.stdout + done.stderr


@pytest.mark.parametrize('gate, kind', [('line', 'lines'), ('branch', 'branches')])
def test_gates(apples, gate, kind):
    totals = coverage(apples)['totals'][kind]
    percent = 100 * totals['covered'] / totals['total']
    cstrace('coverage', apples, f'--fail-under-{gate}', percent)
    done = cstrace('coverage', apples, f'--fail-under-{gate}', percent + 0.01, status=1)
    assert f'{totals["covered"]} of {totals["total"]}' in done.stderr
    assert 'Total' in done.stdout


def test_the_table_names_what_is_missing(apples):
    text = cstrace('coverage', apples, '--root', PATHS.parent).stdout
    test, body = line_with(PATHS, "== 'b'"), line_with(PATHS, 'banana')
    assert re.search(rf"coverage_paths.c:{test} +never fell through to line {body} +if \(\*letter == 'b'\)", text)
    assert f'coverage_paths.c:{line_with(PATHS, "== " + repr("a"))} ' not in text
    assert re.search(rf'Lines that never ran\n  coverage_paths.c  .*\b{body}\n', text)


def test_shards_add_up_in_any_order_and_grouping(apples, bananas, tmp_path):
    first, second, both = (tmp_path / f'{name}.json' for name in ('first', 'second', 'both'))
    cstrace('profile', apples, '--format', 'json', '-o', first)
    cstrace('profile', bananas, '--format', 'json', '-o', second)
    cstrace('profile', second, first, '--format', 'json', '-o', both)
    for format in 'json', 'html':
        reports = {cstrace('coverage', '--format', format, *inputs).stdout
                   for inputs in ([apples, bananas], [bananas, apples], [first, second], [second, apples], [both])}
        assert len(reports) == 1
    assert outcomes(lines_of(coverage(both), PATHS.name)[line_with(PATHS, "== 'b'")]) == [1, 3]


def test_a_stored_profile_needs_its_binary(tmp_path):
    program = cross_compile(tmp_path / 'paths', PATHS)
    cstrace('profile', record(program, 'a'), '--format', 'json', '-o', tmp_path / 'shard.json')
    (tmp_path / 'kept').mkdir()
    program.rename(tmp_path / 'kept/paths')
    assert '--symfs' in cstrace('coverage', tmp_path / 'shard.json', status=2).stderr
    assert coverage(tmp_path / 'shard.json', '--symfs', tmp_path / 'kept')['complete']


@pytest.fixture(scope='module')
def tree(tmp_path_factory):
    """Compiled as if in /ci/build."""
    top = tmp_path_factory.mktemp('tree')
    sources = {
        'src/core.c': 'int core(int n) {\n'
                      '  if (n == 1) return 1;  // LCOV_EXCL_LINE\n'
                      '  if (n == 2) return 2;  // LCOV_EXCL_BR_LINE\n'
                      '  // LCOV_EXCL_BR_START\n'
                      '  if (n == 3) return 3;\n'
                      '  // LCOV_EXCL_BR_STOP\n'
                      '  if (n == 4) return 4;\n'
                      '  return 0; }\n'
                      '// LCOV_EXCL_START\n'
                      'int debug(int n) { return n ? core(n) : 7; }\n'
                      '// LCOV_EXCL_STOP\n',
        'src/vendor/zip.c': 'int zip(void) { return 0; }\n',
        'tests/core_test.c': 'int core(int);\nint main(void) { return core(0); }\n'}
    for name, text in sources.items():
        (top / name).parent.mkdir(exist_ok=True)
        (top / name).write_text(text)
    return record(cross_compile(top / 'app', f'-fdebug-prefix-map={top}=/ci/build', *sources, cwd=top))


@pytest.mark.parametrize('options, names', [
    ([], ['src/core.c', 'src/vendor/zip.c', 'tests/core_test.c']),
    (['--include', 'src/'], ['src/core.c', 'src/vendor/zip.c']),
    (['--include', './src', '--exclude', 'vendor'], ['src/core.c']),
    (['--exclude', '*_test.c', '--exclude', '*/src/vendor/*'], ['src/core.c']),
    (['--include', 'zip.c'], ['src/vendor/zip.c']),
])
def test_choosing_files(tree, options, names):
    report = coverage(tree, '--source-map', '/ci/build=.', *options, cwd=tree.parent)
    assert [file['path'] for file in report['files']] == names


def test_patterns_that_match_nothing_are_pointed_out(tree):
    assert '--exclude test matches no' in cstrace('coverage', tree, '--exclude', 'test').stderr
    assert 'core.c' in cstrace('coverage', tree, '--include', 'lib', status=2).stderr


def test_markers(tree):
    report = coverage(tree, '--source-map', f'/ci/build={tree.parent}')
    assert {number: len(line['branches']) for number, line in lines_of(report, 'src/core.c').items()} == {
        1: 0, 3: 0, 5: 0, 7: 1, 8: 0}
    assert [function['name'] for function in report['files'][0]['functions']] == ['core']
    assert re.search('cannot read /ci/build/src/core.c.*--source-map', cstrace('coverage', tree).stderr)


def test_lcov_paths_are_absolute_unless_a_root_is_given(apples):
    assert f'SF:{PATHS}\n' in cstrace('coverage', apples, '--format', 'lcov', cwd=ROOT).stdout
    assert f'SF:{PATHS.name}\n' in cstrace('coverage', apples, '--format', 'lcov', '--root', PATHS.parent).stdout


@pytest.mark.parametrize('name', ['base.json', 'base.info'])
def test_a_baseline_lists_what_was_lost(apples, bananas, tmp_path, name):
    baseline = tmp_path / name
    cstrace('coverage', apples, bananas, '-o', baseline)
    cstrace('coverage', apples, bananas, '--baseline', baseline, '--fail-on-regression')
    text = cstrace('coverage', apples, '--baseline', baseline, '--summary').stdout
    assert re.findall(r'coverage_paths.c:(\d+)', text) == [str(line_with(PATHS, "== 'b'"))]
    done = cstrace('coverage', apples, '--baseline', baseline, '--fail-on-regression', status=1)
    assert 'covered 1 branch outcome that' in done.stderr


def test_a_baseline_follows_lines_that_have_moved(tmp_path):
    source = shutil.copy(PATHS, tmp_path / 'paths.c')
    cstrace('coverage', record(cross_compile(tmp_path / 'app', source), 'ab'), '-o', 'base.json', cwd=tmp_path)
    source.write_text(source.read_text().replace('    for (', '    if (argc > 9) return 1;\n\n\n    for ('))
    program = cross_compile(tmp_path / 'app', source)
    assert coverage(record(program, 'ba'), '--baseline', 'base.json', cwd=tmp_path)['lost_since_baseline'] == 0
    trace = record(program, 'bx')
    lines = lines_of(coverage(trace, '--baseline', 'base.json', cwd=tmp_path), 'paths.c')
    assert [n for n, line in lines.items() if any('lost' in one for one in line['branches'])] == [
        line_with(source, "== 'a'")]
    assert 'no file in common' in cstrace('coverage', trace, '--baseline', tmp_path / 'base.json', status=2).stderr


def test_a_baseline_follows_a_line_that_gains_a_twin(tmp_path):
    def covered(text, *options, **more):
        (tmp_path / 'app.c').write_text(text)
        return cstrace('coverage', record(cross_compile(tmp_path / 'app', tmp_path / 'app.c')), *options, cwd=tmp_path,
                       **more).stdout

    function = 'int {}(int x) {{\n  if (x)\n    return 1;\n  return 2; }}\n'.format
    gate = ['--baseline', 'base.json', '--fail-on-regression']
    covered(function('f') + 'int main(void) { return f(0) + f(1) - 3; }', '-o', 'base.json')
    covered(function('g') + function('f') + 'int main(void) { return g(0) + g(1) - 3; }', *gate, status=1)
    edited = covered(function('f').replace('(x)', '(x > 0)') + 'int main(void) { return f(0) - 2; }', *gate)
    assert '2 branch outcomes in code that has changed or gone' in edited


def test_a_test_program_that_is_dropped_is_a_regression(apples, tree, tmp_path):
    options = ['--source-map', f'/ci/build={tree.parent}']
    cstrace('coverage', apples, tree, *options, '-o', tmp_path / 'base.json')
    options += ['--baseline', tmp_path / 'base.json', '--fail-on-regression']
    assert 'core.c was covered in the baseline' in cstrace('coverage', apples, *options, status=1).stderr
    cstrace('coverage', apples, *options, '--exclude', 'core.c')


def test_no_gate_passes_while_a_binary_is_missing(apples, tmp_path):
    gone = cross_compile(tmp_path / 'gone', ROOT / 'samples/demo.c')
    trace = record(gone)
    gone.unlink()
    assert f'leave out {gone}' in cstrace('coverage', apples, trace, '--fail-under-line', 1, status=1).stderr
    cstrace('coverage', apples, trace, '--fail-under-line', 1, '--binary', 'paths')


def test_what_may_mislead_gets_a_warning(apples, tmp_path):
    bare = cross_compile(tmp_path / 'bare', '-g0', ROOT / 'samples/demo.c')
    assert f'{bare} is left out' in cstrace('coverage', apples, record(bare)).stderr
    source = shutil.copy(PATHS, tmp_path / 'paths.c')
    trace = record(cross_compile(tmp_path / 'app', source), 'a')
    assert 'newer' not in cstrace('coverage', trace).stderr
    source.write_text('\n' + source.read_text())
    assert 'paths.c is newer than the binary' in cstrace('coverage', trace).stderr


def test_each_instance_of_a_lambda_counts(tmp_path):
    (tmp_path / 'app.cpp').write_text('volatile int sink;\nint main(int argc, char**) {\n'
                                      '  auto generic = [](auto x) {\n    sink = x;\n  };\n'
                                      '  auto unused = [] {\n    sink = 0;\n  };\n'
                                      '  generic(1), generic(2L), generic(true);\n  if (argc > 1) unused();\n}\n')
    report = coverage(record(cross_compile(tmp_path / 'app', tmp_path / 'app.cpp', compiler='aarch64-linux-gnu-g++')))
    assert lines_of(report, 'app.cpp')[4]['count'] == 3
    assert report['totals']['functions'] == {'covered': 4, 'total': 5}


def test_the_sample_passes_its_gates(tmp_path):
    folder = shutil.copytree(ROOT / 'samples/coverage', tmp_path / 'sample')
    path = f'{CSTRACE.parent}:{os.environ["PATH"]}'
    log = run(tool('make'), 'coverage', cwd=folder, env={**os.environ, 'PATH': path}).stdout
    branches = json.loads((folder / 'coverage.json').read_text())['totals']['branches']
    [pattern] = re.findall(r"coverage: '/(.*)/'", (folder / 'gitlab-ci.yml').read_text())
    assert float(re.search(pattern, log, re.M)[1]) == 1000 * branches['covered'] // branches['total'] / 10


GRADE = ('int puts(const char*), atoi(const char*);\n__attribute__((noinline)) int grade(int s) {\n'
         '  if (s < 0)\n    return puts("negative");\n  if (s > 90 && puts("high"))\n    return puts("A");\n'
         '  return 0;\n}\nint main(int c, char** v) { while (--c) grade(atoi(v[c])); }\n')
REGRESSION = ['--baseline', 'base.json', '--fail-on-regression']


@pytest.mark.parametrize('old, new', [('if (', 'if('), (' && ', ' &&  // wrapped\n      '), (')\n    ret', ') ret')])
def test_reformatting_does_not_switch_the_gate_off(tmp_path, old, new):
    before = build(tmp_path, 'gcc', '-O2', sources={'app.c': GRADE})
    cstrace('coverage', record(before, '-1', '95', '5'), '-o', 'base.json', cwd=tmp_path)
    after = build(tmp_path, 'gcc', '-O2', sources={'app.c': GRADE.replace(old, new)})
    assert 'Every branch' in cstrace('coverage', record(after, '-1', '95', '5'), *REGRESSION, cwd=tmp_path).stdout
    assert 'covered 3 branch outcomes that' in cstrace('coverage', record(after, '5'), *REGRESSION, cwd=tmp_path,
                                                       status=1).stderr


def test_the_gate_fails_if_much_cannot_be_compared(tmp_path):
    cstrace('coverage', record(build(tmp_path, 'gcc', sources={'app.c': GRADE}), '-1', '95', '5'), '-o', 'base.json',
            cwd=tmp_path)
    trace = record(build(tmp_path, 'gcc', sources={'app.c': GRADE.replace('if (s', 'if (s * s * s')}), '5')
    assert '5 of the 7 branch outcomes' in cstrace('coverage', trace, *REGRESSION, cwd=tmp_path, status=1).stderr
    cstrace('coverage', trace, *REGRESSION, '--max-uncompared', 75, cwd=tmp_path)


@pytest.mark.parametrize('change, status, message', [
    (lambda text: re.sub('^BR.*\n', '', text, flags=re.M), 2, 'has no branches'),
    (lambda text: text[:text.index('BRF')], 2, 'cut short'),
    (lambda text: '\ufeff' + text[text.index('SF:'):].replace('\n', '\r\n'), 1, 'covered 1 branch outcome that'),
], ids=['no-branches', 'cut', 'bom'])
def test_an_lcov_baseline_as_other_tools_leave_it(apples, bananas, tmp_path, change, status, message):
    baseline = tmp_path / 'base.info'
    baseline.write_text(change(cstrace('coverage', apples, bananas, '--format', 'lcov').stdout))
    assert message in cstrace('coverage', apples, '--baseline', baseline, '--fail-on-regression', status=status).stderr


def test_a_baseline_that_lists_each_instruction_is_still_compared(program, tmp_path):
    """As cstrace 0.1 wrote them."""
    trace = record(program, 'dD')
    earlier = coverage(trace, '--by-object-code', cwd=tmp_path)
    del earlier['view']
    (tmp_path / 'base.json').write_text(json.dumps(earlier))
    assert coverage(trace, *REGRESSION, cwd=tmp_path)['not_compared'] == 0
    lines = lines_of(coverage(record(program, 'd'), *REGRESSION, cwd=tmp_path, status=1), PATHS.name)
    assert {number for number, line in lines.items() if any('lost' in one for one in line['branches'])} == {
        line_with(PATHS, "digit > '4'"), line_with(PATHS, "== 'd'"), line_with(PATHS, "== 'D'")}


@pytest.mark.parametrize('baseline', sorted(ROOT.glob('tests/formats/*/tiny-coverage.*')),
                         ids=lambda path: f'{path.parent.name}{path.suffix}')
def test_the_baselines_of_each_release_are_compared_whole(baseline):
    formats = ROOT / 'tests/formats'
    report = coverage(formats / '0.1/tiny.data', '--symfs', formats / '0.1', '--root', formats, '--baseline', baseline)
    assert (report['lost_since_baseline'], report['not_compared']) == (0, 0)


def test_a_stored_baseline_with_conditions_is_compared_whole(tmp_path):
    formats = ROOT / 'tests/formats'
    options = ['--root', formats, '--baseline', formats / '0.2/select-coverage.json']
    report = coverage(formats / '0.2/select.cstrace', *options)
    assert (report['lost_since_baseline'], report['not_compared']) == (0, 0)

    stored = json.loads((formats / '0.2/select.json').read_text())
    stored['binaries'][0]['conditions'][0]['held'] = 0
    (tmp_path / 'worse.json').write_text(json.dumps(stored))
    run(tool('tar'), 'xf', formats / '0.2/select.cstrace', cwd=tmp_path)
    assert coverage(tmp_path / 'worse.json', '--symfs', tmp_path / 'code', *options)['lost_since_baseline'] == 1
