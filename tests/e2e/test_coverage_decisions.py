"""Switches, conditions with no branch, and the merging of a decision's copies."""
import json
import re
from xml.etree import ElementTree

import pytest
from coverage_support import COMPILERS, build, coverage, disassembly, lines_of, outcomes, record, stored_profile
from support import cross_compile, cstrace

CASES = 16
SWITCH = (''.join(f'void f{n}(void);\n' for n in range(CASES)) + 'void run(int op) {\n  switch (op) {\n'
          + ''.join(f'  case {n}: f{n}(); break;\n' for n in range(CASES)) + '  }\n}\n')
SWITCH_LINE = CASES + 2
CALLEES = ''.join(f'void f{n}(void) {{}}\n' for n in range(CASES))
LIMIT = 'int limit(int s) {\n  s += 3;\n  if (s > 4242)\n    s = s * s;\n  return s;\n}\n'


def calling(*functions):
    """A main() that calls each function with each of its arguments."""
    return (f'int atoi(const char*);\n{"".join(f"int {name}(int);" for name in functions)}\n'
            'int main(int c, char** v) {\n'
            f'  while (--c) {{ {"".join(f"{name}(atoi(v[c]));" for name in functions)} }}\n}}\n')


def without_conditions(trace):
    """As hardware would have recorded it."""
    profile = json.loads(cstrace('profile', trace, '--format', 'json').stdout)
    profile['conditions_measured'] = False
    for binary in profile['binaries']:
        binary.pop('conditions', None)
    trace.with_suffix('.json').write_text(json.dumps(profile))
    return trace.with_suffix('.json')


@pytest.mark.parametrize('compiler, level', [('gcc', '-O2'), ('clang', '-O0'), ('clang', '-O2')])
def test_each_case_of_a_jump_table_is_an_outcome(tmp_path, compiler, level):
    program = build(tmp_path, compiler, level, sources={'lib.c': SWITCH, 'main.c': CALLEES + calling('run')})
    line = lines_of(coverage(record(program, '3', '3', '99')), 'lib.c')[SWITCH_LINE]
    [switch] = line['switches']
    assert line['branches'] == []
    assert [case['count'] for case in switch['cases']] == [0, 0, 0, 2, *[0] * 12, 1]
    assert [case['line'] for case in switch['cases'][:CASES]] == [SWITCH_LINE + 1 + n for n in range(CASES)]


@pytest.mark.parametrize('compiler', COMPILERS)
def test_a_full_gate_fails_while_one_case_or_select_is_untested(tmp_path, compiler):
    program = build(tmp_path, compiler, '-O2',
                    sources={'lib.c': SWITCH + LIMIT, 'main.c': CALLEES + calling('run', 'limit')})
    gate = ['--include', 'lib.c', '--fail-under-branch', 100, '--fail-under-line', 100, '--fail-under-function', 100]
    cases = [str(n) for n in range(CASES)]
    cstrace('coverage', record(program, *cases, '4242'), *gate, cwd=tmp_path)
    assert '1 of 17 cases never chosen: line 19' in cstrace(
        'coverage', record(program, *cases[1:], '4242'), *gate, status=1, cwd=tmp_path).stdout
    assert re.search(r'select never (true|false) +if \(s > 4242\)', cstrace(
        'coverage', record(program, *cases, '99'), *gate, status=1, cwd=tmp_path).stdout)


@pytest.mark.parametrize('flags', [['-marm', '-O2'], ['-marm', '-O2', '-fno-pic'], ['-mthumb', '-O2'],
                                   ['-mthumb', '-O0']], ids=''.join)
@pytest.mark.parametrize('compiler, target', [('arm-linux-gnueabihf-gcc', []),
                                              ('clang-19', ['--target=armv7-linux-gnueabihf', '-fuse-ld=lld'])],
                         ids=['gcc', 'clang'])
def test_aarch32_jump_tables(tmp_path, compiler, target, flags):
    (tmp_path / 'lib.c').write_text(SWITCH)
    (tmp_path / 'callees.c').write_text(CALLEES)
    program = cross_compile(tmp_path / 'app', *target, *flags, '-nostdlib', '-static', '-Wl,-e,run', 'lib.c',
                            'callees.c', compiler=compiler, cwd=tmp_path)
    [switch] = lines_of(coverage(stored_profile(program)), 'lib.c')[SWITCH_LINE]['switches']
    assert [case['line'] for case in switch['cases'][:CASES]] == [SWITCH_LINE + 1 + n for n in range(CASES)]
    assert len(switch['cases']) == CASES + 1


@pytest.mark.parametrize('mode', ['-marm', '-mthumb'])
def test_predicated_instructions_that_ran_are_one_unmeasured_condition(tmp_path, mode):
    (tmp_path / 'lib.c').write_text(LIMIT)
    program = cross_compile(tmp_path / 'app', mode, '-O2', '-nostdlib', '-static', '-Wl,-e,limit', 'lib.c',
                            compiler='arm-linux-gnueabihf-gcc', cwd=tmp_path)
    code = disassembly(program, 'arm-linux-gnueabihf-objdump')
    ran = {'start': hex(min(code)), 'end': hex(max(code) + 2), 'count': 1, 'isa': 'a32' if mode == '-marm' else 't32'}
    report = coverage(stored_profile(program, ranges=[ran]))
    assert report['totals']['branches'] == {'covered': 0, 'total': 2, 'unmeasured': 2}
    assert [one['unmeasured'] for one in lines_of(report, 'lib.c')[3]['conditions']] == ['condition']


@pytest.mark.parametrize('source, cause', [
    ('int f(int n) {\n  switch (n) {\n' + ''.join(f'  case {n}: return {n ** 3 + 200};\n' for n in range(6))
     + '  default: return -1;\n  }\n}\n', 'lookup-table'),
    ('int puts(const char*);\nint f(int n) { static void* const to[] = {&&a, &&b, &&c, &&d};'
     ' goto *to[n % 4u + n / 999];\n'
     'a: puts("a"); b: puts("b"); c: puts("c"); d: return 0; }\n', 'jump-table'),
], ids=['values', 'computed-goto'])
@pytest.mark.parametrize('compiler', COMPILERS)
def test_cases_that_no_trace_shows_are_unmeasured(tmp_path, compiler, source, cause):
    program = build(tmp_path, compiler, '-O2', sources={'lib.c': source, 'main.c': calling('f')})
    [switch] = lines_of(coverage(record(program, '1', '99')), 'lib.c')[2]['switches']
    assert switch['unmeasured'] == cause


def test_a_chain_of_ifs_that_became_a_table_of_values_is_unmeasured(tmp_path):
    chain = ' else'.join(f'  if (n == {n})\n    return "{"x" * n}";\n' for n in range(5))
    program = build(tmp_path, 'clang', '-O2', sources={
        'lib.c': f'const char* f(unsigned n) {{\n{chain}  return "many";\n}}\n', 'main.c': calling('f')})
    [switch] = lines_of(coverage(record(program, '1', '99')), 'lib.c')[2]['switches']
    assert switch['unmeasured'] == 'lookup-table'


@pytest.fixture(scope='module')
def limit(tmp_path_factory):
    return build(tmp_path_factory.mktemp('limit'), 'gcc', '-O2', sources={'lib.c': LIMIT, 'main.c': calling('limit')})


def test_a_line_that_became_a_select_ran_when_its_value_was_chosen(limit):
    assert lines_of(coverage(record(limit, '0')), 'lib.c')[4] == {'line': 4, 'count': 0, 'branches': []}
    assert lines_of(coverage(record(limit, '0', '4242', '1', '4242', '2')), 'lib.c')[4]['count'] == 2


def test_hardware_leaves_a_select_unmeasured_in_every_format(limit):
    def report(*options, **more):
        return cstrace('coverage', profile, '--include', 'lib.c', *options, cwd=limit.parent, **more)

    profile = without_conditions(record(limit, '0', '4242'))
    lines = lines_of(json.loads(report('--format', 'json').stdout), 'lib.c')
    assert (lines[3]['conditions'][0]['unmeasured'], lines[4]['unmeasured']) == ('condition', 'condition')

    failed = report('--fail-under-line', 100, '--require-complete', status=1)
    assert 'unmeasured: 1' in failed.stderr and 'not complete' not in failed.stderr
    assert re.search('counted as not covered: 1 line and 2 branch outcomes.*-fno-if-conversion', failed.stdout)
    assert 'left out of the totals: 1 line' in report('--fail-under-line', 100, '--ignore-unmeasured').stdout

    for name in 'lcov', 'cobertura':
        done = report('--format', name)
        assert all('leaves out 1 line and 2 branch outcomes' in text for text in (done.stdout, done.stderr))
    assert not re.search('^(BRDA|DA:4,)', report('--format', 'lcov').stdout, re.M)
    assert ElementTree.fromstring(done.stdout).find('.//line[@number="4"]') is None


@pytest.mark.parametrize('compiler', COMPILERS)
def test_the_advised_flags_turn_a_select_into_a_branch(limit, tmp_path, compiler):
    advice = cstrace('coverage', without_conditions(record(limit, '0'))).stdout
    flags = re.search(r"GCC's (.*), or Clang's (.*)\.$", advice, re.M)[1 if compiler == 'gcc' else 2].split()
    program = build(tmp_path, compiler, '-O2', *flags, sources={'lib.c': LIMIT, 'main.c': calling('limit')})
    lines = lines_of(coverage(record(program, '0')), 'lib.c').values()
    assert [outcomes(line) for line in lines if line['branches']] == [[0, 1]]
    assert not any('conditions' in line for line in lines)


@pytest.mark.parametrize('level', ['-O0', '-O2'])
@pytest.mark.parametrize('compiler', COMPILERS)
def test_copies_in_a_header_are_one_decision_even_when_inverted(tmp_path, compiler, level):
    user = '#define LIKELY {}\n#include "h.h"\nint {}(int x) {{ return h(x) + 1; }}\n'.format
    program = build(tmp_path, compiler, level, sources={
        'h.h': 'int puts(const char*), putchar(int);\nstatic inline int h(int x) {\n'
               '  if (__builtin_expect(x > 3, LIKELY))\n    return puts("large");\n  return putchar(x);\n}\n',
        'a.c': user(0, 'a'), 'b.c': user(1, 'b'),
        'main.c': 'int a(int), b(int);\nint main(int c, char** v) { a(9); b(9); if (c > 1) b(0); }\n'})
    assert outcomes(lines_of(coverage(record(program)), 'h.h')[3]) == [0, 2]
    trace = record(program, 'both')
    assert outcomes(lines_of(coverage(trace), 'h.h')[3]) == [1, 2]
    apart = lines_of(coverage(trace, '--by-object-code'), 'h.h')[3]
    assert outcomes(apart) == [0, 1, 1, 1]
    assert len({branch['instruction'] for branch in apart['branches']}) == (1 if level == '-O0' else 2)


@pytest.mark.parametrize('level', ['-O0', '-O2'])
def test_the_tests_of_one_macro_stay_apart(tmp_path, level):
    program = build(tmp_path, 'gcc', level, sources={
        'lib.c': 'int one(int), two(int), three(int), puts(const char*);\n'
                 '#define ALL(x) (one(x) && two(x) && three(x))\nint f(int x) {\n'
                 '  if (ALL(x))\n    return puts("all");\n  return 0;\n}\n',
        'main.c': 'int one(int x) { return x; }\nint two(int x) { return 1; }\nint three(int x) { return 1; }\n'
                  + calling('f')})
    assert outcomes(lines_of(coverage(record(program, '0', '1')), 'lib.c')[4]) == [0, 0, 1, 1, 1, 1]


@pytest.mark.parametrize('first, second', [([], ['-static']), (['-O0'], ['-flto'])], ids=['relaxed', 'rebuilt'])
def test_programs_share_a_decision_whatever_their_instructions(tmp_path, first, second):
    sources = {'lib.c': 'int puts(const char*);\n__thread int errors;\nint check(int x) {\n  if (x < 0)\n'
                        '    return errors += puts("negative");\n  if (x > 5)\n    return puts("large");\n'
                        '  return 0;\n}\n', 'main.c': calling('check')}
    traces = [record(build(tmp_path, 'gcc', '-O2', '-fPIC', *flags, name=name, sources=sources), '0', value)
              for name, flags, value in (('a', first, '-1'), ('b', second, '9'))]
    lines = lines_of(coverage(*traces), 'lib.c')
    assert (outcomes(lines[4]), outcomes(lines[6])) == ([1, 3], [1, 2])
    # At -O2, all that is left of `return 0` is a move above the test, which runs either way. The -O0 build proves it.
    unproven = {number: line['unmeasured'] for number, line in lines.items() if not line['count']}
    assert unproven == ({} if '-O0' in first else {8: 'moved'})
