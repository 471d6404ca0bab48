#!/usr/bin/python3
"""Runs every linter over the project's files, or over those in some folders. Start it with `./dev lint`."""
import argparse
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path('build-lint')  # configured as a unity build, and never built
TIDY = ['clang-tidy', '--quiet', '--config-file=.clang-tidy']
# Templates that nothing instantiates are the libraries', and need not be parsed.
TIDY_TARGET = [*TIDY, '--extra-arg=-fdelayed-template-parsing', '--extra-arg=-Wreserved-identifier',
               '--extra-arg=-Wno-unknown-warning-option', f'-p={BUILD}']  # the build's options are GCC's
MYPY = ['env', 'MYPYPATH=tools:python', '/usr/bin/python3', '-m', 'mypy', '--strict',
        f'--cache-dir={BUILD}/mypy']
INCLUDE = re.compile(r'^#include "(.*)"', re.MULTILINE)

Command = list[str | Path]


def project_files() -> list[Path]:
    names = subprocess.check_output(['git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard'], text=True)
    return [path for path in map(Path, names.split('\0')) if path.is_file()]


def first_line(path: Path) -> bytes:
    with open(path, 'rb') as file:
        return file.readline()


def translation_units() -> dict[Path, set[Path]]:
    """Each file that CMake would compile, with the project's sources that it holds."""
    units = {}
    for entry in json.loads((BUILD / 'compile_commands.json').read_text()):
        unit = Path(entry['file']).resolve()
        sources = INCLUDE.findall(unit.read_text()) if unit.parent.name == 'Unity' else [unit]
        units[unit] = {Path(source).resolve().relative_to(ROOT) for source in sources}
    return units


def tidy_commands(everything: Sequence[Path], chosen: Sequence[Path]) -> Iterator[Command]:
    """Parsing headers is most of clang-tidy's work, so it reads each target as one file. The largest come first."""
    units = translation_units()
    folders = {path.parent for path in chosen if path.suffix in ('.cpp', '.h')}
    for unit, sources in sorted(units.items(), key=lambda item: -len(item[1])):
        if any(source.parent in folders for source in sources):
            yield [*TIDY_TARGET, unit]

    # The rest are programs that tests compile for Arm, and any header that nothing includes.
    built = set().union(*units.values())
    included = {Path(name).name for path in everything if path.suffix in ('.c', '.cpp', '.h')
                for name in INCLUDE.findall(path.read_text())}
    for path in chosen:
        if path.suffix == '.c':
            yield [*TIDY, path, '--', '--target=aarch64-linux-gnu', '-std=gnu17']
        elif (path.suffix == '.cpp' and path not in built) or (path.suffix == '.h' and path.name not in included):
            yield [*TIDY, path, '--', '--target=aarch64-linux-gnu', '-xc++', '-std=gnu++20', '-I.',
                   '-Iapi/include']


def is_test(script: Path) -> bool:
    is_tool = script.is_relative_to('tests/board/rig') or first_line(script).startswith(b'#!')
    return script.is_relative_to('tests') and not is_tool


def python_files(chosen: Sequence[Path]) -> list[Path]:
    return [path for path in chosen if path.suffix == '.py' or re.match(rb'#!.*python', first_line(path))]


def quick_commands(chosen: Sequence[Path]) -> Iterator[Command]:
    c_family = [path for path in chosen if path.suffix in ('.c', '.cpp', '.h')]
    shell = [path for path in chosen if path.suffix in ('.sh', '.bash') or re.match(rb'#!.*sh\b', first_line(path))]
    for command, files in (
            (['clang-format', '--dry-run', '--Werror'], c_family),
            (['shellcheck'], shell),
            (['/usr/bin/python3', '-m', 'flake8'], python_files(chosen))):
        if files:
            yield [*command, *files]


def mypy_commands(chosen: Sequence[Path]) -> Iterator[Command]:
    """A folder at a time, since scripts in two folders may have one name."""
    typed = [path for path in python_files(chosen) if not is_test(path)]
    for folder in sorted({path.parent for path in typed}):
        yield [*MYPY, *(path for path in typed if path.parent == folder)]


def passes(command: Command) -> bool:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors='replace')
    if done.returncode != 0:
        # Headers are reached through links in the build folder.
        print(re.sub(rf'{re.escape(str(ROOT))}/({BUILD}/include/\w+/)?', '', done.stdout), end='', flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog='./dev lint', description=__doc__)
    parser.add_argument('folders', nargs='*', type=Path, default=[Path()], metavar='FOLDER')
    folders = parser.parse_args().folders
    os.chdir(ROOT)
    everything = project_files()
    for folder in folders:
        if not any(path.is_relative_to(folder) for path in everything):
            parser.error(f'the project has no files in {folder}')
    chosen = [path for path in everything if any(path.is_relative_to(folder) for folder in folders)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        # The runs of mypy share a cache, so they take turns.
        typed = pool.submit(lambda: [passes(command) for command in mypy_commands(chosen)])
        others = pool.map(passes, [*quick_commands(chosen), *tidy_commands(everything, chosen)])
        failures = [*others, *typed.result()].count(False)
    print(f'lint: {len(chosen)} files, ' + (f'findings in {failures} of the runs' if failures else 'no findings'))
    return 1 if failures else 0


if __name__ == '__main__':
    sys.exit(main())
