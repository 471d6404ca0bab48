"""Lines and functions that an optimiser or linker makes hard to count, and code that never loaded."""
import re

import pytest
from coverage_support import COMPILERS, build, coverage, lines_of, outcomes, record, stored_profile
from support import ROOT, cross_compile, cstrace, run, tool

TWIN = '__attribute__((noinline)) int {}(int uid) {{\n  if (uid != 0)\n    return work(uid);\n  return 7;\n}}\n'
TWINS = ('__attribute__((noinline)) int work(int n) { return *(volatile int*)&n; }\n'
         + TWIN.format('allow_write') + TWIN.format('allow_read'))
ICF = ['-O2', '-ffunction-sections', '-Wl,--icf=all']


def functions_in(report, name):
    [file] = [file for file in report['files'] if file['path'].endswith(name)]
    return {one['name']: one.get('unmeasured', one['calls']) for one in file['functions']}


def counts_in(report, name):
    return {number: line.get('unmeasured', line['count']) for number, line in lines_of(report, name).items()}


# Debian 13's gold does not fold these two if they have unwind tables.
GOLD = ['-fuse-ld=gold', '-fno-ipa-icf', '-fno-unwind-tables', '-fno-asynchronous-unwind-tables']


@pytest.mark.parametrize('compiler, flags', [('clang', ICF), ('gcc', [*ICF, *GOLD])], ids=['lld', 'gold'])
@pytest.mark.parametrize('called, idle, first, idle_first', [('allow_read', 'allow_write', 7, 2),
                                                             ('allow_write', 'allow_read', 2, 7)])
def test_a_function_that_the_linker_folded_gets_only_its_own_calls(tmp_path, compiler, flags, called, idle, first,
                                                                   idle_first):
    program = build(tmp_path, compiler, *flags, sources={
        'acl.c': TWINS, 'main.c': 'int allow_write(int), allow_read(int);\nint main(int c, char** v) {\n'
                                  f'  if (c > 5) return {idle}(c);\n  return {called}(c) + {called}(c - 1) != 8; }}\n'})
    trace = record(program)
    report = coverage(trace)
    assert functions_in(report, 'acl.c') == {called: 2, idle: 0, 'work': 1}
    counts = counts_in(report, 'acl.c')
    assert [counts[first + step] for step in range(3)] == [2, 2, 1]
    assert [counts[idle_first + step] for step in range(3)] == [0, 0, 0]
    done = cstrace('coverage', trace, '--fail-under-function', 100, status=1)
    assert re.search('one body for several functions.*allow_read', done.stderr)


def test_a_folded_body_that_is_called_through_a_pointer_is_unmeasured(tmp_path):
    program = build(tmp_path, 'clang', *ICF, sources={
        'acl.c': TWINS, 'main.c': 'int allow_write(int), allow_read(int);\n'
                                  'int (*volatile checks[])(int) = {allow_write, allow_read};\n'
                                  'int main(void) { return checks[1](0) != 7; }\n'})
    report = coverage(record(program))
    assert functions_in(report, 'acl.c') == {'allow_write': 'folded', 'allow_read': 'folded', 'work': 0}
    assert [counts_in(report, 'acl.c')[line] for line in (3, 4, 8, 9)] == ['folded', 0, 'folded', 0]


def test_a_function_that_gcc_folded_gets_only_its_own_calls(tmp_path):
    main = ('int main(int c, char** v) {\n  if (c > 5) return allow_write(c) + 1;\n'
            '  return allow_read(c) + allow_read(c - 1) != 8; }\n')
    program = build(tmp_path, 'gcc', '-O2', sources={'acl.c': TWINS.replace('int allow', 'static int allow') + main})
    report = coverage(record(program))
    assert functions_in(report, 'acl.c') == {'allow_write': 0, 'allow_read': 2, 'main': 1, 'work': 1}
    assert [counts_in(report, 'acl.c')[line] for line in (2, 3, 4, 7)] == [0, 0, 0, 2]


def test_a_function_that_gcc_made_a_jump_to_its_twin_does_not_cover_that_one(tmp_path):
    tests = ''.join(f'  if (n == {n}) printf("%d", n * {n});\n' for n in range(0, 90, 9))
    body = f'(int n) {{\n{tests}  return n;\n}}\n'
    program = build(tmp_path, 'gcc', '-Os', sources={
        'lib.c': f'#include <stdio.h>\nint first{body}int second{body}',
        'main.c': 'int second(int);\nint main(void) { return second(0); }\n'})
    report = coverage(record(program))
    assert functions_in(report, 'lib.c') == {'first': 0, 'second': 1}
    assert not any(count for line, count in counts_in(report, 'lib.c').items() if line < 15)


@pytest.mark.parametrize('ran, idle', [(4, 8), (8, 4)])
def test_a_merged_tail_does_not_cover_the_line_that_never_ran(tmp_path, ran, idle):
    check = '  if (probe({})) {{\n    puts("bad");\n    return -22;\n  }}\n'.format
    program = build(tmp_path, 'gcc', '-O2', sources={
        'lib.c': f'int puts(const char*), probe(int);\nint validate(void) {{\n{check(4)}{check(8)}  return 0;\n}}\n',
        'main.c': f'int validate(void);\nint probe(int n) {{ return n == {ran}; }}\n'
                  'int main(void) { return validate() != -22; }\n'})
    counts = counts_in(coverage(record(program)), 'lib.c')
    assert counts[idle] in (0, 'merged') and counts[ran] in (1, 'merged')


def test_a_return_that_an_inlined_failure_jumps_straight_to_is_not_missed(tmp_path):
    step = '  p = make({});\n  if (!p)\n    return -22;\n  use(p);\n'.format
    program = build(tmp_path, 'gcc', '-O2', '-fno-shrink-wrap', '-fno-shrink-wrap-separate', sources={
        'lib.c': 'int grow(int), use(void*);\nvoid *slots[3];\n'
                 'static void* make(int n) { return grow(n) ? slots[n] : 0; }\n'
                 f'int fill(void) {{\n  void* p;\n{step(0)}{step(1)}{step(2)}  return 0;\n}}\n',
        'main.c': 'extern void* slots[];\nint fill(void), bad;\nint grow(int n) { return n != bad; }\n'
                  'int use(void* p) { return 0; }\n'
                  'int main(void) { for (bad = 0; bad < 3; ++bad) fill(), slots[bad] = slots; }\n'})
    counts = counts_in(coverage(record(program)), 'lib.c')
    assert [counts[line] for line in (12, 16)] == ['merged'] * 2 and counts[8] != 0


@pytest.mark.parametrize('first', ['KEEP(*(.vectors))', ''], ids=['vectors', 'code'])
def test_discarded_code_is_not_at_address_zero_of_firmware(tmp_path, first):
    (tmp_path / 'fw.c').write_text('volatile int k;\nvoid never_linked(void) {\n' + '  k = 2;\n' * 6 + '}\n'
                                   'void entry(void) {\n  k = 1;\n  for (;;) {}\n}\n'
                                   '__attribute__((section(".vectors"), used)) void* const vectors[] = {entry};\n')
    (tmp_path / 'fw.ld').write_text(f'ENTRY(entry) SECTIONS {{ .text 0 : {{ {first} *(.text*) }} '
                                    '.bss 0x20000000 : { *(.bss*) } /DISCARD/ : { *(.ARM.exidx*) *(.vectors) } }')
    program = cross_compile(tmp_path / 'fw', '--target=thumbv7em-none-eabi', '-fuse-ld=lld', '-nostdlib',
                            '-ffunction-sections', '-Wl,--gc-sections,-T,fw.ld', 'fw.c', compiler='clang-19',
                            cwd=tmp_path)
    start = 4 if first else 0
    report = coverage(stored_profile(program, ranges=[{'start': hex(start), 'end': hex(start + 14), 'count': 1,
                                                       'isa': 't32'}]))
    assert functions_in(report, 'fw.c') == {'entry': 1}
    assert min(lines_of(report, 'fw.c')) == 10


def test_a_closing_brace_after_a_case_that_never_ran(tmp_path):
    program = build(tmp_path, 'gcc', sources={
        'p.c': 'int puts(const char*);\nvoid pick(int x) {\n  switch (x) {\n  case 1:\n    puts("one");\n    break;\n'
               '  default: {\n    puts("other");\n  }\n  }\n}\nint main(void) { pick(1); pick(1); }\n'})
    assert counts_in(coverage(record(program)), 'p.c') == {2: 2, 3: 2, 5: 2, 6: 2, 8: 0, 11: 2, 12: 1}


def test_a_break_that_its_if_jumps_over_has_run(tmp_path):
    program = build(tmp_path, 'gcc', sources={
        'p.c': 'int k;\nint main(int c, char** v) {\n  switch (c) {\n  case 1:\n    if (k) {\n      k++;\n    }\n'
               '    break;\n  case 2:\n    k--;\n  }\n  return k;\n}\n'})
    assert [counts_in(coverage(record(program)), 'p.c')[line] for line in (6, 8, 10)] == [0, 1, 0]


def test_the_first_if_of_a_function_with_no_prologue_keeps_its_line(tmp_path):
    program = build(tmp_path, 'clang', '-O2', sources={
        't.c': 'int puts(const char*);\n__attribute__((noinline)) int f(int x) {\n  if (x > 5)\n'
               '    return puts("big");\n  return x + 1;\n}\nint main(int c, char** v) { return f(c) != 2; }\n'})
    lines = lines_of(coverage(record(program)), 't.c')
    assert (lines[2]['count'], outcomes(lines[2]), outcomes(lines[3])) == (1, [], [0, 1])


@pytest.mark.parametrize('level', ['-O0', '-O2'])
@pytest.mark.parametrize('compiler', COMPILERS)
def test_exception_cleanup_is_apart_and_a_catch_is_not(tmp_path, compiler, level):
    program = build(tmp_path, compiler, level, sources={
        'lib.cpp': 'struct Text { Text(); Text(const Text&); ~Text(); void add(); };\nvoid report();\nText greet() {\n'
                   '  Text text;\n  text.add();\n  return text;\n}\nvoid attempt() {\n  try {\n    greet();\n'
                   '  } catch (int) {\n    report();\n  }\n}\n',
        'main.cpp': 'struct Text { Text(); ~Text(); void add(); };\nText::Text() {}\nText::~Text() {}\n'
                    'void Text::add() {}\nvoid report() {}\nvoid attempt();\nint main() { attempt(); }\n'})
    trace = record(program)
    report = coverage(trace)
    missed = {number for number, count in counts_in(report, 'lib.cpp').items() if count == 0}
    assert {12} <= missed <= {11, 12, 13}
    assert report['cleanup']['branches'] == {'covered': 0, 'total': 2}
    assert 'Exception clean-up' in cstrace('coverage', trace).stdout
    kept = coverage(trace, '--keep-cleanup')
    assert kept['totals']['branches']['total'] == report['totals']['branches']['total'] + 2


INLINING = {'h.h': 'int puts(const char*);\nstatic inline int hdr(int x) {\n  if (x > 3)\n    return puts("hdr");\n'
                   '  return 0;\n}\n', 'a.c': '#include "h.h"\nint main(int c, char** v) {\n  return hdr(c);\n}\n'}


@pytest.mark.parametrize('compiler, flag', [('gcc', '-gsplit-dwarf'), ('clang', '-gsplit-dwarf'),
                                            ('clang', '-Wl,--compress-debug-sections=zstd')])
def test_split_and_compressed_dwarf_give_the_same_report(tmp_path, compiler, flag):
    plain = coverage(record(build(tmp_path, compiler, '-O2', name='plain', sources=INLINING)))
    trace = record(build(tmp_path, compiler, '-O2', flag, sources=INLINING))
    assert functions_in(plain, 'h.h') == {'hdr': 1}
    assert coverage(trace)['files'] == plain['files']
    for split in tmp_path.glob('*.dwo'):
        split.unlink()
        assert split.name in cstrace('coverage', trace).stderr


def test_a_shard_that_was_reduced_against_a_stripped_copy_keeps_its_calls(tmp_path):
    program = cross_compile(tmp_path / 'demo', ROOT / 'samples/demo.c')
    trace, whole = record(program), program.read_bytes()
    run(tool('aarch64-linux-gnu-strip'), program)
    cstrace('profile', trace, '--format', 'json', '-o', tmp_path / 'shard.json')
    program.write_bytes(whole)
    assert coverage(trace, tmp_path / 'shard.json')['files'] == coverage(trace, trace)['files']


def test_a_lone_carriage_return_ends_a_line_as_it_does_for_the_compiler(tmp_path):
    (tmp_path / 'p.c').write_bytes(b'\xef\xbb\xbfint k;\rint main(int c, char** v) {\r\n'
                                   b'  if (c > 1) k++; // LCOV_EXCL_LINE\n  if (c > 2) k--;\n}\n')
    lines = lines_of(coverage(record(build(tmp_path, 'gcc', 'p.c'))), 'p.c')
    assert 3 not in lines and lines[4]['text'] == 'if (c > 2) k--;'


GATE = ['--fail-under-line', 100]
PRODUCT = {'used.c': 'int used(int x) { return x + 1; }\n',
           'orphan.c': 'int puts(const char*);\nint orphan(int x) {\n  if (x > 1)\n    puts("a");\n  return 0;\n}\n',
           'main.c': 'int used(int);\nint main(void) { return used(-1); }\n'}


@pytest.fixture(scope='module')
def product(tmp_path_factory):
    """A test program that takes only used.c from the product."""
    folder = tmp_path_factory.mktemp('product')
    for name, text in PRODUCT.items():
        (folder / name).write_text(text)
    for name in 'used', 'orphan':
        build(folder, 'gcc', '-c', '-fPIC', f'{name}.c', name=f'{name}.o')
    run(tool('aarch64-linux-gnu-ar'), 'rcs', 'libp.a', 'used.o', 'orphan.o', cwd=folder)
    build(folder, 'gcc', '-shared', 'used.o', 'orphan.o', name='libp.so')
    return record(build(folder, 'gcc', 'main.c', 'libp.a'))


@pytest.mark.parametrize('library', ['libp.a', 'libp.so', 'orphan.o'])
def test_an_object_adds_the_code_that_never_loaded(product, library):
    report = coverage(product, '--object', library, '--object', 'app', cwd=product.parent)
    assert report['totals'] == {'lines': {'covered': 2, 'total': 7}, 'functions': {'covered': 2, 'total': 3},
                                'branches': {'covered': 0, 'total': 2}}
    assert '--object' in cstrace('coverage', product, '--binary', library, cwd=product.parent, status=2).stderr


def test_a_source_in_no_binary_is_pointed_out(product):
    assert 'in no binary: orphan.c' in cstrace('coverage', product, *GATE, '--root', product.parent).stderr
    assert 'no binary' not in cstrace('coverage', product, '--root', product.parent, '--exclude', 'orphan.c').stderr
    named = ['--include', 'used.c', '--include', 'orphan.c']
    assert 'leave out orphan.c' in cstrace('coverage', product, *GATE, *named, cwd=product.parent, status=1).stderr
    cstrace('coverage', product, *GATE, *named, '--ignore-unmeasured', cwd=product.parent)
    assert 'not an ELF' in cstrace('coverage', product, '--object', 'main.c', cwd=product.parent, status=2).stderr


def test_no_gate_passes_over_code_without_debug_information(product):
    folder = product.parent
    build(folder, 'gcc', '-c', '-g0', 'orphan.c', name='bare.o')
    trace = record(build(folder, 'gcc', 'main.c', 'used.o', 'bare.o', name='mixed'))
    assert 'without -g: orphan.c' in cstrace('coverage', trace, *GATE, cwd=folder, status=1).stderr
    build(folder, 'gcc', '-shared', '-s', 'used.o', name='libbare.so')
    trace = record(build(folder, 'gcc', 'main.c', '-L.', '-lbare', f'-Wl,-rpath,{folder}', name='loader'))
    assert 'libbare.so' in cstrace('coverage', trace, *GATE, cwd=folder, status=1).stderr


def test_a_case_is_not_covered_by_another_with_the_same_statements(tmp_path):
    cases = ''.join(f'  case {n}: v = {n + 8}; v = {n + 1}; break;\n' for n in range(1, 5))
    same = '  case {}:\n    v = 1;\n    break;\n'.format
    program = build(tmp_path, 'gcc', '-O2', sources={
        'lib.c': f'volatile int v;\nvoid pick(int x) {{\n  switch (x) {{\n{same(0)}{cases}{same(5)}  }}\n}}\n',
        'main.c': 'void pick(int);\nint main(void) { for (int i = -1; i < 5; i++) pick(i); }\n'})
    counts = counts_in(coverage(record(program)), 'lib.c')
    # Only case 0 ran. GCC gives the body that it shares the lines of case 5, and leaves it none of its own.
    assert (counts[12], counts[13]) == ('merged', 'merged') and 5 not in counts


def test_a_line_that_holds_both_values_of_a_select_is_not_missed(tmp_path):
    program = build(tmp_path, 'gcc', '-O2', sources={
        'lib.c': 'const char* name(int x) {\n  if (x == 4)\n    return "four";\n  return "many";\n}\n',
        'main.c': 'const char* name(int);\nint main(void) { return !name(9); }\n'})
    assert counts_in(coverage(record(program)), 'lib.c').get(4) != 0


def test_an_optimiser_profile_needs_debug_information(tmp_path):
    for flag, warns in ('-g0', True), ('-g', False):
        trace = record(cross_compile(tmp_path / 'demo', flag, ROOT / 'samples/demo.c'))
        assert ('build it with -g' in cstrace('profile', trace, '--format', 'llvm', '--binary', 'demo').stderr) == warns


def test_a_line_does_not_get_the_arguments_of_the_next_inlined_call(tmp_path):
    program = build(tmp_path, 'gcc', sources={
        'p.c': 'int k;\nstatic inline __attribute__((always_inline)) void put(int n) { k = n; }\n'
               'int main(int c, char** v) {\n  if (c > 1) {\n    k = 7;\n  } else {\n    put(c);\n  }\n}\n'})
    assert counts_in(coverage(record(program)), 'p.c')[5] == 0
