"""Coverage by test: which tests reach each line."""
import json
import re
from pathlib import Path

import pytest
from arm64 import unpacked
from coverage_support import PATHS, PROGRAMS, coverage, lcov, line_with, lines_of, record
from support import ROOT, cross_compile, cstrace, run, tool, unavailable

GOOGLE_TESTS = PROGRAMS / 'google_tests.cpp'
CATCH_TESTS = PROGRAMS / 'catch_tests.cpp'
CXX = 'aarch64-linux-gnu-g++'


def names(report):
    return [test['name'] for test in report['tests']]


def reaching(report, source, text):
    return {names(report)[index] for index in lines_of(report, source.name)[line_with(source, text)].get('tests', [])}


def lines_run(report, source):
    return {number for number, line in lines_of(report, source.name).items() if line['count']}


def lines_by_test(report, source):
    return {name: {number for number, line in lines_of(report, source.name).items() if index in line.get('tests', [])}
            for index, name in enumerate(names(report))}


@pytest.fixture(scope='module')
def google_test(tmp_path_factory):
    fetched = run(ROOT / 'tools/arm64.py', 'libgtest-dev', status=None)
    if fetched.returncode:
        unavailable(fetched.stderr)
    usr = Path(fetched.stdout.strip(), 'usr')
    return cross_compile(tmp_path_factory.mktemp('gtest') / 'tests', '-O1', '-static', f'-I{usr}/include', GOOGLE_TESTS,
                         f'-L{usr}/lib/aarch64-linux-gnu', '-lgtest_main', '-lgtest', compiler=CXX)


@pytest.fixture(scope='module')
def google_report(google_test):
    return coverage(record(google_test), '--per-test', '--include', GOOGLE_TESTS)


def test_each_google_test_has_the_lines_that_it_runs_alone(google_test, google_report):
    def alone(name):
        trace = google_test.with_name('alone.data')
        cstrace('record', '--emulate', '-o', trace, '--', google_test, f'--gtest_filter={name}')
        return lines_run(coverage(trace, '--include', GOOGLE_TESTS), GOOGLE_TESTS)

    filters = {'Typed.Adds<int>': 'Typed/0.Adds', 'Values.Stores': 'Small/Values.Stores/*'}
    start_up = alone('None')
    by_test = lines_by_test(google_report, GOOGLE_TESTS)
    assert len(by_test) == 10
    for name, lines in by_test.items():
        assert lines and lines | start_up == alone(filters.get(name, name)), name


def test_google_tests_keep_their_fixtures_threads_and_children(google_report):
    expected = {'// shared': {'Plain.Calls', 'Json_Reader.takes_null', 'Plain.StartsAnotherThread', 'Fixture.Runs'},
                '// throws': {'Plain.Throws'}, '// thread': {'Plain.StartsAThread'}, '// child': {'Plain.Forks'},
                '// set-up': {'Fixture.Runs'}, '// tear-down': {'Fixture.Runs'}, 'GTEST_SKIP': {'Skipping.NeverRuns'}}
    assert {text: reaching(google_report, GOOGLE_TESTS, text) for text in expected} == expected
    [test] = [test for test in google_report['tests'] if test['name'] == 'Json_Reader.takes_null']
    assert line_with(GOOGLE_TESTS, '// underscores') in test['unique'][0]['lines']
    assert line_with(GOOGLE_TESTS, '// shared') not in test['unique'][0]['lines']


def test_tests_survive_reducing_shards_and_merging_them(google_test, google_report, tmp_path):
    for name, chosen in ('a', 'Plain.*'), ('b', '-Plain.*'):
        cstrace('record', '--emulate', '-o', tmp_path / name, '--', google_test, f'--gtest_filter={chosen}')
        cstrace('profile', tmp_path / name, '--per-test', '--format', 'json', '-o', tmp_path / f'{name}.json')
    merged = [cstrace('profile', *order, '--format', 'json', cwd=tmp_path).stdout
              for order in (['a.json', 'b.json'], ['b.json', 'a.json'])]
    assert merged[0] == merged[1]
    (tmp_path / 'all.json').write_text(merged[0])
    report = coverage(tmp_path / 'all.json', '--per-test', '--include', GOOGLE_TESTS)
    assert lines_by_test(report, GOOGLE_TESTS) == lines_by_test(google_report, GOOGLE_TESTS)


def test_catch2_tests_have_the_names_that_it_lists(tmp_path):
    if not Path('/usr/include/catch2').is_dir():
        unavailable('catch2 is not installed')
    (tmp_path / 'catch2').symlink_to('/usr/include/catch2')
    libraries, listing = [], ['--list-test-names-only']
    if not Path('/usr/include/catch2/catch.hpp').exists():  # version 3 is a library
        libraries = [f'-L{unpacked(["libcatch2-dev"])}/usr/lib', '-lCatch2Main', '-lCatch2']
        listing = ['--list-tests', '--verbosity', 'quiet']
    program = cross_compile(tmp_path / 'tests', '-g1', '-static', f'-I{tmp_path}', CATCH_TESTS, *libraries,
                            compiler=CXX)
    listed = run(tool('qemu-aarch64'), program, *listing, status=None).stdout.splitlines()
    report = coverage(record(program), '--per-test', '--include', CATCH_TESTS)
    assert names(report) == sorted(listed)
    sections = {'has sections, and a name on two lines'}
    expected = {'// quoted': {'parses "quoted" text'}, '// first': sections, '// second': sections,
                '// throws': {'fails'}, '// fixture': {'uses a fixture'}, '// story': {'Scenario: a story'},
                '// template': {'takes types - int', 'takes types - char'}}
    assert {text: reaching(report, CATCH_TESTS, text) for text in expected} == expected


FUNCTIONS = '''#include <setjmp.h>
void absent(void);
static jmp_buf escape;
volatile int effect;
void helper(void) {
    absent();
    effect = 1;  // between gaps
    absent();
}
void test_inner(void) {
    effect = 2;  // inner
}
void test_outer(void) {
    test_inner();
}
void test_escapes(void) {
    longjmp(escape, 1);  // escapes
}
void test_calls_library(void) {
    helper();
    effect = 3;  // after gaps
}
void test_twice(int first) {
    if (first)
        effect = 4;  // first call
    else
        effect = 5;  // second call
}
static inline __attribute__((always_inline)) void test_inlined(void) { effect = 6; }
int main(void) {
    test_outer();
    if (!setjmp(escape)) test_escapes();
    effect = 7;  // outside
    test_calls_library();
    effect = 8;  // still outside
    test_twice(1);
    test_twice(0);
    test_inlined();
}
'''


@pytest.fixture(scope='module')
def functions(tmp_path_factory):
    """A trace whose library has gone, so that each call into it is a gap."""
    folder = tmp_path_factory.mktemp('functions')
    (folder / 'tests.c').write_text(FUNCTIONS)
    (folder / 'absent.c').write_text('void absent(void) {}\n')
    library = cross_compile(folder / 'libabsent.so', '-shared', 'absent.c', cwd=folder)
    trace = record(cross_compile(folder / 'tests', 'tests.c', library, cwd=folder))
    library.unlink()
    return trace


@pytest.mark.parametrize('engine', ['block', 'opencsd'])
def test_each_outermost_call_of_a_matching_function_is_a_test(functions, engine):
    done = cstrace('coverage', functions, '--format', 'json', '--test-functions', 'test_*', '--engine', engine)
    report = json.loads(done.stdout)
    expected = {'// inner': {'test_outer'}, '// escapes': {'test_escapes'}, '// outside': set(),
                '// between gaps': {'test_calls_library'}, '// after gaps': {'test_calls_library'},
                '// still outside': set(), '// first call': {'test_twice#1'}, '// second call': {'test_twice#2'}}
    assert {text: reaching(report, functions.with_name('tests.c'), text) for text in expected} == expected
    assert not report['complete']
    assert 'test_inlined and 1 other matching function ran and made no test' in done.stderr


def test_a_pattern_that_matches_nothing_is_refused(functions):
    assert "wildcards" in cstrace('coverage', functions, '--test-functions', 'test_.*', status=2).stderr
    stored = functions.with_suffix('.json')
    cstrace('profile', functions, '--format', 'json', '-o', stored)
    assert 'no tests in it' in cstrace('coverage', stored, '--test-functions', 'test_*', status=2).stderr
    assert '--format json' in cstrace('profile', functions, '--per-test', status=2).stderr


def test_each_process_is_a_test(tmp_path):
    source = tmp_path / 'forks.c'
    source.write_text('#include <sys/wait.h>\n#include <unistd.h>\nvolatile int effect;\nint main(void) {\n'
                      '  if (fork() == 0)\n    _exit(effect = 0);  // child\n  wait(0);  // parent\n}\n')
    report = coverage(record(cross_compile(tmp_path / 'forks', source)), '--per-test')
    assert (reaching(report, source, '// parent'), reaching(report, source, '// child')) == ({'forks#1'}, {'forks#2'})


def test_a_runners_recordings_are_named_by_their_commands(tmp_path):
    cross_compile(tmp_path / 'paths', PATHS)
    for letter in 'ab':
        cstrace('record', '--emulate', '-o', 'runs/', '--', './paths', letter, cwd=tmp_path)
    assert reaching(coverage(tmp_path / 'runs', '--per-test'), PATHS, 'banana') == {'./paths b'}


def test_each_input_is_a_test_in_every_format(tmp_path):
    program = cross_compile(tmp_path / 'paths', PATHS)
    cstrace('profile', record(program, 'b'), '--format', 'json', '-o', tmp_path / 'b.json')
    inputs = [record(program, 'aa').name, 'b.json']
    done = cstrace('coverage', *inputs, '--per-test', '--format', 'text', '--format', 'json=out.json',
                   '--format', 'lcov=tests.info', '--format', 'markdown=out.md', cwd=tmp_path)
    report, banana = json.loads((tmp_path / 'out.json').read_text()), line_with(PATHS, 'banana')
    assert lines_by_test(report, PATHS) == {name: lines_run(coverage(name, cwd=tmp_path), PATHS) for name in inputs}
    for text in done.stdout, (tmp_path / 'out.md').read_text().replace('\\', ''):
        assert re.search(rf'b\.json .*{PATHS.name}:{banana}\b', text)

    # lcov adds the tests up to the counts of a plain report.
    records = (tmp_path / 'tests.info').read_text().split('end_of_record')
    assert [f'DA:{banana},1' in one for one in records if 'TN:b_json' in one] == [True]
    cstrace('coverage', *inputs, '-o', 'plain.info', cwd=tmp_path)
    for name in 'tests', 'plain':
        assert lcov('genhtml', '--branch-coverage', '-o', name, f'{name}.info', cwd=tmp_path).stderr == ''
    counts = [re.findall(r'(\d+) : ', next((tmp_path / name).rglob('*.c.gcov.html')).read_text())
              for name in ('tests', 'plain')]
    assert counts[0] == counts[1] != []


def test_a_stored_profile_with_tests_opens():
    formats = ROOT / 'tests/formats'
    report = coverage(formats / '0.2/tests.json', '--symfs', formats / '0.1', '--root', formats, '--per-test')
    assert names(report) == sorted(f'sometimes#{call}' for call in range(1, 26))
    assert all(test['lines'] > 0 for test in report['tests'])
