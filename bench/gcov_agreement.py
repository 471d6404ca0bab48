#!/usr/bin/python3
"""Builds Debian source packages, runs their own tests, and compares our coverage with gcov's at -O0.

Prints the table in docs/coverage.md. Builds and profiles are kept in the work folder; delete it to start again.
"""
import argparse
import json
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / 'tools'))

from arm64 import Unavailable, output_of, source_package  # noqa: E402
from gcov_comparison import GcovLine, Place, compare_lines, read_gcov  # noqa: E402


@dataclass(frozen=True)
class Project:
    package: str
    measured: Sequence[str]  # the sources of the library itself
    linked: Sequence[str]  # compiled once, into an archive that every test program links
    programs: Sequence[str]  # one source each
    runs: Sequence[str]  # in `folder`, each starting with the name of a program
    folder: str = '.'
    flags: Sequence[str] = ()


ZLIB = [f'{name}.c' for name in ('adler32 compress crc32 deflate gzclose gzlib gzread gzwrite infback inffast inflate '
                                 'inftrees trees uncompr zutil').split()]
BZIP2 = ['blocksort.c', 'bzlib.c', 'compress.c', 'decompress.c', 'huffman.c']
CJSON_TESTS = ('parse_examples parse_number parse_hex4 parse_string parse_array parse_object parse_value print_string '
               'print_number print_array print_object print_value misc_tests parse_with_opts compare_tests cjson_add '
               'readme_examples minify_tests json_patch_tests old_utils_tests misc_utils_tests').split()
PROJECTS = [
    Project('zlib', ZLIB, ZLIB, ['test/example.c', 'test/minigzip.c', 'test/infcover.c'],
            ['example', 'minigzip README', 'minigzip -d README.gz', 'infcover'], flags=['-I.', '-DHAVE_UNISTD_H']),
    Project('bzip2', [*BZIP2, 'bzip2.c'], [*BZIP2, 'crctable.c', 'randtable.c'], ['bzip2.c'],
            [f'bzip2 -c {options}' for options in ('-1 sample1.ref', '-2 sample2.ref', '-3 sample3.ref',
                                                   '-d sample1.bz2', '-d sample2.bz2', '-ds sample3.bz2')]),
    Project('tinyxml2', ['tinyxml2.cpp', 'tinyxml2.h'], ['tinyxml2.cpp'], ['xmltest.cpp'], ['xmltest']),
    # Each of cJSON's tests includes cJSON.c, so the compiler runs many a test itself, and leaves no code to trace.
    Project('cjson', ['cJSON.c', 'cJSON_Utils.c'], ['cJSON_Utils.c', 'tests/unity/src/unity.c'],
            [f'tests/{name}.c' for name in CJSON_TESTS], CJSON_TESTS, 'tests'),
]

CLANG = ['--target=aarch64-linux-gnu', '-fuse-ld=lld', '-Qunused-arguments']
# The compilers for C and for C++, and their flags.
BUILDS: Mapping[str, tuple[str, str, Sequence[str]]] = {
    'gcov': ('aarch64-linux-gnu-gcc', 'aarch64-linux-gnu-g++', ['-O0', '--coverage']),
    'GCC -O0': ('aarch64-linux-gnu-gcc', 'aarch64-linux-gnu-g++', ['-O0']),
    'GCC -O2': ('aarch64-linux-gnu-gcc', 'aarch64-linux-gnu-g++', ['-O2']),
    'Clang -O2': ('clang-19', 'clang++-19', ['-O2', *CLANG]),
}


def built(project: Project, build: str, work: Path) -> Path:
    """A copy of the package's tree, with its test programs in bin/."""
    tree = work / project.package / build.replace(' ', '')
    if (tree / 'built').exists():
        return tree
    shutil.rmtree(tree, ignore_errors=True)
    shutil.copytree(source_package(project.package), tree)
    (tree / 'bin').mkdir()
    c, cxx, flags = BUILDS[build]
    compiler = [cxx if project.programs[0].endswith('.cpp') else c, '-g', '-w', *flags, *project.flags]
    output_of(*compiler, '-c', *project.linked, cwd=tree)
    output_of('aarch64-linux-gnu-ar', 'rcs', 'linked.a', *sorted(tree.glob('*.o')), cwd=tree)
    for source in project.programs:
        output_of(*compiler, '-o', f'bin/{Path(source).stem}', source, 'linked.a', '-lm', cwd=tree)
    (tree / 'built').touch()
    return tree


def run_test(project: Project, tree: Path, run: str, *launcher: str | Path) -> None:
    program, *arguments = run.split()
    subprocess.run([*launcher, tree / 'bin' / program, *arguments], cwd=tree / project.folder, check=True,
                   stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def gcov_lines(project: Project, work: Path) -> dict[Place, GcovLine]:
    tree = built(project, 'gcov', work)
    if not any(tree.rglob('*.gcda')):
        for run in project.runs:
            run_test(project, tree, run, 'qemu-aarch64', '-L', '/usr/aarch64-linux-gnu')
    lines = read_gcov(sorted(tree.rglob('*.gcno')), tree)
    return {place: line for place, line in lines.items() if place[0] in project.measured}


def profile_of(project: Project, tree: Path, cstrace: Path) -> Path:
    profile = tree / 'profile.json'
    if not profile.exists():
        traces = [tree / f'run-{number}.data' for number in range(len(project.runs))]
        for run, trace in zip(project.runs, traces):
            run_test(project, tree, run, cstrace, 'record', '--emulate', '-o', trace, '--')
        output_of(cstrace, 'profile', *traces, '--require-complete', '--format', 'json', '-o', profile)
    return profile


def share(part: int, whole: int, digits: int = 1) -> str:
    return f'{100 * part / whole:.{digits}f}%'


def compare(project: Project, builds: Sequence[str], work: Path, cstrace: Path, listed: bool) -> None:
    gcov = gcov_lines(project, work)
    theirs = [count for line in gcov.values() for count in line.branches]
    for build in builds:
        tree = built(project, build, work)
        report = json.loads(output_of(cstrace, 'coverage', profile_of(project, tree, cstrace), '--format', 'json',
                                      *(f'--include={tree / name}' for name in project.measured), cwd=tree))
        found, ours = compare_lines(report, gcov), report['totals']['branches']
        differ = len(found.only_we_cover) + len(found.only_gcov_covers)
        print(f'| {project.package} | {build} | {found.compared:,} | {len(found.only_we_cover)} | '
              f'{len(found.only_gcov_covers)} | {share(differ, found.compared, 2)} | '
              f'{share(len(found.unmeasured), found.lines)} | {share(ours["covered"], ours["total"])} of '
              f'{ours["total"]:,} | {share(sum(map(bool, theirs)), len(theirs))} of {len(theirs):,} |', flush=True)
        for who, places in (('only we cover', found.only_we_cover), ('only gcov covers', found.only_gcov_covers)):
            for name, line in places if listed else []:
                text = (tree / name).read_text(errors='replace').split('\n')[line - 1]
                print(f'    {who} {name}:{line}: {text.strip()}')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    packages, builds = [project.package for project in PROJECTS], list(BUILDS)[1:]
    parser.add_argument('--packages', nargs='+', choices=packages, default=packages)
    parser.add_argument('--builds', nargs='+', choices=builds, default=builds)
    parser.add_argument('--cstrace', type=Path, default=ROOT / 'build/cstrace')
    parser.add_argument('--work', type=Path, default=ROOT / 'build/gcov-agreement')
    parser.add_argument('--list', action='store_true', help='also show each line that disagrees')
    options = parser.parse_args()
    print("| Project | Build | Lines compared | Only we cover | Only gcov covers | Disagree | Unmeasured | Branches | "
          "gcov's branches |\n|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for project in PROJECTS:
        if project.package in options.packages:
            compare(project, options.builds, options.work.resolve(), options.cstrace.resolve(), options.list)


if __name__ == '__main__':
    try:
        main()
    except (Unavailable, subprocess.CalledProcessError) as problem:
        sys.exit(f'gcov_agreement: {problem}')
