"""What coverage counts, against gcov and objdump."""
import json
import re
import shutil

import pytest
from coverage_support import (PATHS, PROGRAMS, branches_of, coverage, disassembly, is_conditional_branch, line_with,
                              lines_of, outcomes, record, stored_profile)
from support import ROOT, cross_compile, cstrace, run, tool

SHAPES = PROGRAMS / 'coverage_shapes.cpp'
DURATION = [ROOT / 'samples/coverage/duration.c', ROOT / 'samples/coverage/duration_test.c']
EACH_BRANCH = ['--by-object-code', '--keep-cleanup']
STARTUP = {'_start', 'call_weak_fn', 'deregister_tm_clones', 'register_tm_clones', '__do_global_dtors_aux',
           'frame_dummy', '_init', '_fini'}


def gcc_for(source):
    return 'aarch64-linux-gnu-g++' if source.suffix == '.cpp' else 'aarch64-linux-gnu-gcc'


def gcov_lines(folder, source):
    """Line number to its count and the counts of its branches, over all instances of templates."""
    [data] = folder.glob(f'*{source.stem}.gcda')
    report = json.loads(run(tool('aarch64-linux-gnu-gcov'), '-b', '--json-format', '--stdout', data).stdout)
    [file] = [file for file in report['files'] if file['file'] == str(source)]
    lines = {}
    for line in file['lines']:
        count, branches = lines.get(line['line_number'], (0, []))
        # A call that may throw has two edges in gcov, the second marked, and no instruction that branches.
        edges = line['branches']
        thrown = {index + step for index, edge in enumerate(edges) if edge['throw'] for step in (-1, 0)}
        branches += [edge['count'] for index, edge in enumerate(edges) if index not in thrown]
        lines[line['line_number']] = count + line['count'], sorted(branches)
    return lines


@pytest.mark.parametrize('sources, arguments', [
    (DURATION, []), ([PATHS], ['aabdx']), ([ROOT / 'samples/mix.c'], ['1']), ([SHAPES], ['20'])
], ids=['duration', 'paths', 'mix', 'shapes'])
def test_unoptimised_lines_and_branches_equal_those_of_gcov(tmp_path, sources, arguments):
    compiler = gcc_for(sources[0])
    counted = cross_compile(tmp_path / 'counted', '-O0', '--coverage', '-static', *sources, compiler=compiler)
    run(tool('qemu-aarch64'), counted, *arguments)
    report = coverage(record(cross_compile(tmp_path / 'plain', '-O0', *sources, compiler=compiler), *arguments),
                      *EACH_BRANCH)

    for source in sources:
        text = dict(enumerate(source.read_text().splitlines(), 1))
        ours, theirs = lines_of(report, source.name), gcov_lines(tmp_path, source)
        compared = {number for number in ours.keys() | theirs.keys() if text[number].strip() not in ('}', '};')}
        assert ({number for number in compared if number in ours and ours[number]['count']}
                == {number for number in compared if number in theirs and theirs[number][0]})
        assert ({number: outcomes(line) for number, line in ours.items() if line['branches']}
                == {number: branches for number, (_, branches) in theirs.items()
                    if branches and 'LCOV_EXCL' not in text[number]})


def conditional_branches(instructions):
    return {address for address, (function, *text) in instructions.items()
            if function not in STARTUP and is_conditional_branch(*text)}


def addresses(report):
    found = [int(branch['address'], 16) for branch in branches_of(report)]
    assert len(found) == len(set(found))
    return set(found)


@pytest.mark.parametrize('compiler, flags', [
    ('aarch64-linux-gnu-g++', ['-freorder-blocks-and-partition', '-gz']),
    ('aarch64-linux-gnu-g++', ['-gdwarf-4', '-flto', '-no-pie']),
    ('clang++', ['--target=aarch64-linux-gnu']),
    ('clang++', ['--target=aarch64-linux-gnu', '-gdwarf-4', '-fuse-ld=lld', '-mbranch-protection=standard']),
], ids=['gcc', 'gcc-lto-dwarf4', 'clang', 'clang-lld-dwarf4'])
def test_optimised_branches_are_those_that_objdump_shows(tmp_path, compiler, flags):
    # An object with no BTI note keeps BTI off. With it on, Debian 13's lld makes a program that faults in plain QEMU.
    (tmp_path / 'plain.s').write_text('.section .note.GNU-stack, "", %progbits\n')
    program = cross_compile(tmp_path / 'shapes', '-O2', '-fstack-protector-strong', *flags, SHAPES,
                            tmp_path / 'plain.s', compiler=compiler)
    trace = record(program, '20')
    instructions = disassembly(program)
    everything = conditional_branches(instructions)
    assert addresses(coverage(trace, *EACH_BRANCH, '--include', '*', '--keep-stack-checks')) == everything

    # Each function with a protector has a call that reports a smashed stack, and checks that lead to it.
    protected = {function for function, _, operands in instructions.values() if '<__stack_chk_fail' in operands}
    checks = everything - addresses(coverage(trace, *EACH_BRANCH, '--include', '*'))
    assert {instructions[address][0].removesuffix('.cold') for address in checks} == {'main'} <= protected
    reports = [address for address, (_, mnemonic, operands) in instructions.items()
               if mnemonic == 'bl' and '<__stack_chk_fail' in operands]
    for check in checks:
        target = int(re.search(r'(\w+) <', instructions[check][2])[1], 16)
        assert any(0 <= report - start <= 8 for start in (target, check + 4) for report in reports)

    report = coverage(trace)
    assert [file['path'] for file in report['files']] == [str(SHAPES.relative_to(report['root']))
                                                          if SHAPES.is_relative_to(report['root']) else str(SHAPES)]
    assert lines_of(report, SHAPES.name)[line_with(SHAPES, 'total -= odd')]['count'] == 1


@pytest.mark.parametrize('mode', ['-marm', '-mthumb'])
def test_aarch32_branches_are_those_that_objdump_shows(tmp_path, mode):
    program = cross_compile(tmp_path / 'mix', '-O2', mode, ROOT / 'samples/mix.c',
                            compiler='arm-linux-gnueabihf-gcc')
    instructions = disassembly(program, 'arm-linux-gnueabihf-objdump')
    assert any(mnemonic == '.word' for _, mnemonic, _ in instructions.values())
    expected = {address for address in conditional_branches(instructions) if '__' not in instructions[address][0]}
    assert addresses(coverage(stored_profile(program), *EACH_BRANCH, '--include', ROOT / 'samples')) == expected


def test_a_branch_in_an_it_block_counts_and_data_does_not(tmp_path):
    source = tmp_path / 'thumb.S'
    source.write_text('.syntax unified\n.thumb\n.globl _start\n.type _start, %function\n_start:\n'
                      'cmp r0, #0\nit eq\nbxeq lr\nbx lr\n.word 0xd0fed0fe\n.size _start, .-_start\n')
    program = cross_compile(tmp_path / 'thumb', '-nostdlib', '-static', '-Wl,-Ttext=0x8000', source,
                            compiler='arm-linux-gnueabihf-gcc')
    profile = stored_profile(program, edges=[{'from': '0x8004', 'to': '0x0', 'count': 2}],
                             ranges=[{'start': '0x8000', 'end': '0x8006', 'count': 5, 'isa': 't32'},
                                     {'start': '0x8006', 'end': '0x8008', 'count': 3, 'isa': 't32'}])
    report = coverage(profile)
    assert [(one['address'], one['taken'], one['not_taken']) for one in branches_of(report)] == [('0x8004', 2, 3)]
    assert {number: line['count'] for number, line in lines_of(report, 'thumb.S').items()} == {6: 5, 7: 5, 8: 5, 9: 3}


@pytest.mark.parametrize('options, counts', [([], [2, 3]), (['--by-object-code'], [0, 0, 2, 3])])
def test_inlined_copies_add_up(tmp_path, options, counts):
    report = coverage(record(cross_compile(tmp_path / 'paths', '-O0', PATHS), 'dddDD'), *options)
    assert {one['name']: one['calls'] for one in report['files'][0]['functions']} == {'add_digit': 5, 'main': 1}
    line = lines_of(report, PATHS.name)[line_with(PATHS, "digit > '4'")]
    assert (line['count'], outcomes(line)) == (5, counts)


def test_functions_that_the_linker_dropped_leave_no_lines(tmp_path):
    """Their rows stay at address 0, and this one is long enough to reach over the real code."""
    dropped = tmp_path / 'dropped.c'
    dropped.write_text('volatile int v;\nvoid dropped(void) {\n' + 'if (v) v = 1;\n' * 500 + '}\nvoid kept(void) {}\n')
    program = cross_compile(tmp_path / 'paths', '-ffunction-sections', '-Wl,--gc-sections,-u,kept', dropped, PATHS)
    trace = record(program, 'a')
    report = coverage(trace)
    assert list(lines_of(report, 'dropped.c')) == [504]
    assert addresses(coverage(trace, *EACH_BRANCH)) == conditional_branches(disassembly(program))


def test_an_inline_function_of_two_units_counts_once(tmp_path):
    (tmp_path / 'sign.h').write_text('inline int sign(int n) {\n  if (n < 0) return -1;\n  return 1;\n}\n')
    (tmp_path / 'a.cpp').write_text('#include "sign.h"\nint other();\nint main() { return sign(1) + other(); }\n')
    (tmp_path / 'b.cpp').write_text('#include "sign.h"\nint other() { return sign(-1); }\n')
    program = cross_compile(tmp_path / 'two', 'a.cpp', 'b.cpp', cwd=tmp_path)
    line = lines_of(coverage(record(program)), 'sign.h')[2]
    assert (line['count'], outcomes(line)) == (2, [1, 1])


def test_programs_that_share_a_static_library_share_its_branches(tmp_path):
    (tmp_path / 'lib.c').write_text('int puts(const char*);\nvoid say(int n) {\n  if (n) puts("yes");\n}\n')
    traces = []
    for value, order in enumerate([['main.c', 'lib.c'], ['lib.c', 'main.c']]):
        (tmp_path / 'main.c').write_text(f'void say(int);\nint main(void) {{ say({value}); }}\n')
        traces.append(record(cross_compile(tmp_path / f'test{value}', *order, cwd=tmp_path)))
    assert outcomes(lines_of(coverage(*traces), 'lib.c')[3]) == [1, 1]


def test_two_builds_of_a_program_are_added_by_source_and_not_by_address(tmp_path):
    traces = []
    for name, letters in ('old', 'a'), ('new', 'x'):
        (tmp_path / name).mkdir()
        traces.append(record(cross_compile(tmp_path / name / 'paths', f'-Wl,--build-id=0x{name.encode().hex() * 4}',
                                           PATHS), letters))
    done = cstrace('coverage', '--format', 'json', *traces)
    assert 'more than one build of paths' in done.stderr
    line = line_with(PATHS, "== 'a'")
    assert outcomes(lines_of(json.loads(done.stdout), PATHS.name)[line]) == [1, 1]
    assert outcomes(lines_of(coverage(*traces, '--by-object-code'), PATHS.name)[line]) == [0, 0, 1, 1]


def test_without_debug_information_it_goes_by_function_and_address(tmp_path):
    program = cross_compile(tmp_path / 'paths', '-g0', PATHS)
    trace = record(program, 'ab')
    instructions = disassembly(program)
    everything = {address for address, (_, *text) in instructions.items() if is_conditional_branch(*text)}
    assert addresses(coverage(trace)) == everything
    assert re.search(r'paths:0x[0-9a-f]+ +never .* main\+0x', cstrace('coverage', trace).stdout)
    assert 'build it with -g' in cstrace('coverage', trace, '--format', 'lcov', status=2).stderr
    assert 'debug information' in cstrace('coverage', trace, '--fail-under-line', 1, status=2).stderr

    run(tool('aarch64-linux-gnu-strip'), program)
    assert addresses(coverage(trace)) == everything


@pytest.mark.parametrize('place', ['link', 'link without build ID', 'build ID'])
def test_a_separate_debug_file_gives_the_same_report(tmp_path, place):
    program = cross_compile(tmp_path / 'paths', '-Wl,--build-id=' + ('none' if 'without' in place else 'sha1'), PATHS)
    trace = record(program, 'ab')
    expected = coverage(trace)
    objcopy = tool('aarch64-linux-gnu-objcopy')
    debug = tmp_path / 'paths.dbg'
    run(objcopy, '--only-keep-debug', '--compress-debug-sections', program, debug)
    run(objcopy, '--strip-all', *([] if place == 'build ID' else [f'--add-gnu-debuglink={debug}']), program)
    if place == 'build ID':
        build_id = expected['binaries'][0]['build_id']
        folder = tmp_path / 'usr/lib/debug/.build-id' / build_id[:2]
        folder.mkdir(parents=True)
        debug = debug.rename(folder / f'{build_id[2:]}.debug')
    assert coverage(trace, '--symfs', tmp_path)['files'] == expected['files']

    shutil.copy(cross_compile(tmp_path / 'other', '-O1', PATHS), debug)
    assert coverage(trace, '--symfs', tmp_path)['files'] == []


def functions_of(report):
    return {(file['path'].split('/')[-1], one['name']): one['calls']
            for file in report['files'] for one in file['functions']}


@pytest.mark.parametrize('compiler, flags', [
    ('aarch64-linux-gnu-gcc', ['-gsplit-dwarf']),
    ('aarch64-linux-gnu-gcc', ['-gdwarf64']),
    ('clang', ['--target=aarch64-linux-gnu', '-gline-tables-only']),
], ids=['split', 'dwarf64', 'lines-only'])
def test_other_kinds_of_debug_information(tmp_path, compiler, flags):
    report = coverage(record(cross_compile(tmp_path / 'test', *flags, *DURATION, compiler=compiler, cwd=tmp_path)))
    assert functions_of(report)['duration.c', 'duration_parse'] == 6
    assert outcomes(lines_of(report, 'duration.c')[line_with(DURATION[0], 'return DURATION_EMPTY')]) == [1, 5]


def test_a_prefix_map_that_the_link_step_lacks_does_not_split_a_file(tmp_path):
    shutil.copy(PATHS, tmp_path / 'paths.c')
    cross_compile(tmp_path / 'paths.o', '-c', '-flto', f'-fdebug-prefix-map={tmp_path}=.', 'paths.c', cwd=tmp_path)
    program = cross_compile(tmp_path / 'paths', '-flto', 'paths.o', cwd=tmp_path)
    assert functions_of(coverage(record(program, 'dD'))) == {('paths.c', 'add_digit'): 2, ('paths.c', 'main'): 1}


def test_dwz_common_files(tmp_path):
    programs = [cross_compile(tmp_path / name, '-O1', '-gdwarf-4', *DURATION) for name in ('first', 'second')]
    trace = record(programs[0])
    expected = coverage(trace)['files']
    common = tmp_path / 'usr/lib/debug/.dwz/common.debug'
    common.parent.mkdir(parents=True)
    run(tool('dwz'), '-m', common, '-M', '/usr/lib/debug/.dwz/common.debug', *programs)
    assert coverage(trace, '--symfs', tmp_path)['files'] == expected
    assert 'common.debug, which was not found' in cstrace('coverage', trace).stderr
