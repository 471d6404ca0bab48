"""Records programs for the coverage tests, and reads the reports back."""
import json
import os
import re

from arm64 import Unavailable, unpacked
from support import ROOT, cross_compile, cstrace, run, tool, unavailable

PROGRAMS = ROOT / 'tests/e2e/programs'
PATHS = PROGRAMS / 'coverage_paths.c'
CONDITIONS = '(eq|ne|cs|cc|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)'
COMPILERS = {'gcc': ('aarch64-linux-gnu-gcc', 'aarch64-linux-gnu-g++', []),
             'clang': ('clang-19', 'clang++-19', ['--target=aarch64-linux-gnu', '-fuse-ld=lld'])}


def build(folder, compiler, *arguments, name='app', sources=None):
    """Writes `sources` into the folder, and builds there for AArch64 with one of COMPILERS."""
    for file, text in (sources or {}).items():
        (folder / file).write_text(text)
    arguments = [*arguments, *(file for file in sources or {} if not file.endswith('.h'))]
    c, cxx, flags = COMPILERS[compiler]
    is_cxx = any(str(argument).endswith('.cpp') for argument in arguments)
    return cross_compile(folder / name, *flags, *arguments, compiler=cxx if is_cxx else c, cwd=folder)


def record(program, *arguments):
    trace = program.with_name('-'.join([program.name, *arguments]) + '.data')
    cstrace('record', '--emulate', '-o', trace, '--', program, *arguments)
    return trace


def coverage(*arguments, **options):
    return json.loads(cstrace('coverage', '--format', 'json', *arguments, **options).stdout)


def lcov(program, *arguments, version=1, **options):
    """Runs a program of Debian 12's lcov 1.16 or Debian 13's 2.3, which are all Perl, whatever the host has."""
    try:
        usr = unpacked(['lcov'], {1: 'bookworm', 2: 'trixie'}[version]) / 'usr'
    except Unavailable as why:
        unavailable(str(why))
    return run(usr / 'bin' / program, *arguments, env={**os.environ, 'PERL5LIB': str(usr / 'lib/lcov')}, **options)


def lines_of(report, name):
    [file] = [file for file in report['files'] if file['path'].endswith(name)]
    return {line['line']: line for line in file['lines']}


def line_with(source, text):
    [number] = [number for number, line in enumerate(source.read_text().splitlines(), 1) if text in line]
    return number


def outcomes(line):
    """Sorted, since the compiler chooses which of the two is the jump."""
    return sorted(count for branch in line['branches'] for count in (branch['taken'], branch['not_taken']))


def branches_of(report):
    holders = [line for file in report['files'] for line in file['lines']]
    holders += [function for binary in report['binaries'] for function in binary.get('functions', [])]
    return [branch for holder in holders for branch in holder['branches']]


def disassembly(program, objdump='aarch64-linux-gnu-objdump'):
    """Address to function, mnemonic and operands, as objdump has them."""
    instructions, function = {}, None
    for line in run(tool(objdump), '-d', '--no-show-raw-insn', program).stdout.splitlines():
        if label := re.fullmatch(r'[0-9a-f]+ <(.*)>:', line):
            function = label[1]
        elif found := re.match(r' *([0-9a-f]+):\t(\S+)\s*(.*)', line):
            instructions[int(found[1], 16)] = function, re.sub(r'\.[nw]$', '', found[2]), found[3]
    return instructions


def is_conditional_branch(mnemonic, operands):
    if re.fullmatch(rf'(b\.?|bl|blx|bx){CONDITIONS}|[ct]bn?z', mnemonic):
        return True
    loads_pc = operands.startswith('pc,') or 'pc}' in operands
    return loads_pc and re.fullmatch(rf'(pop|ldm|ldmia|ldr|mov|add){CONDITIONS}', mnemonic) is not None


def stored_profile(program, build_id='', **counts):
    """For code that the emulator cannot run, and for traces that it does not make."""
    path = program.with_suffix('.profile.json')
    binary = {'path': str(program), 'build_id': build_id, 'instructions': 1,
              **{name: counts.pop(name, []) for name in ('functions', 'ranges', 'branches', 'edges')}}
    path.write_text(json.dumps({'format': 'cstrace-profile', 'version': 1, 'instructions': 1, 'complete': True,
                                'gaps': [], 'sources': [], 'threads': [], 'binaries': [binary], **counts}))
    return path
