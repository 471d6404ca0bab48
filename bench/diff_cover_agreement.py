#!/usr/bin/python3
"""Compares the lines that `coverage --diff` misses with those that diff-cover finds in gcov's report, at -O0.

The changes are Debian's patches to unzip: each one that can be taken back out of the finished tree by itself.
"""
import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / 'tools'))

from arm64 import Unavailable, output_of, source_package  # noqa: E402
from gcov_comparison import Place, read_gcov  # noqa: E402

SOURCES = [f'{name}.c' for name in ('unzip crc32 crypt envargs explode extract fileio globals inflate list match '
                                    'process ttyio ubz2err unreduce unshrink zipinfo unix/unix').split()]
FLAGS = ['-O0', '-g', '-w', '-I.', '-DUNIX', '-DNO_LCHMOD', '-DLARGE_FILE_SUPPORT', '-DUNICODE_SUPPORT',
         '-DUNICODE_WCHAR', '-DUTF8_MAYBE_NATIVE']
RUNS = ['-v', '-t good.zip', '-v good.zip', '-Z -l good.zip', '-o -d out good.zip', '-t cut.zip', '-t damaged.zip']


def git(tree: Path, *arguments: str) -> str:
    return output_of('git', '-c', 'user.name=bench', '-c', 'user.email=bench@invalid', *arguments, cwd=tree)


def make_archives(tree: Path, folder: Path) -> None:
    with zipfile.ZipFile(folder / 'good.zip', 'w', zipfile.ZIP_DEFLATED) as archive:
        archive.write(tree / 'README', 'docs/café.txt')
        archive.write(tree / 'BUGS', 'stored', zipfile.ZIP_STORED)
    good = (folder / 'good.zip').read_bytes()
    (folder / 'cut.zip').write_bytes(good[200:])
    (folder / 'damaged.zip').write_bytes(good[:60] + bytes(40) + good[100:])


def run_all(tree: Path, folder: Path, flags: list[str], launcher: list[str | Path]) -> None:
    """Both builds run in the same surroundings. Some runs fail, as they should."""
    folder.mkdir()
    make_archives(tree, folder)
    output_of('aarch64-linux-gnu-gcc', *FLAGS, *flags, '-o', folder / 'unzip', *SOURCES, cwd=tree)
    for number, arguments in enumerate(RUNS):
        command = [str(word).replace('{}', str(number)) for word in launcher]
        subprocess.run([*command, './unzip', *arguments.split()], cwd=folder, capture_output=True)


def write_gcov_report(tree: Path, folder: Path, path: Path) -> None:
    """As much of Cobertura's format as diff-cover reads."""
    root = ElementTree.Element('coverage')
    files: dict[str, ElementTree.Element] = {}
    for (name, number), line in read_gcov(sorted(folder.glob('*.gcno')), tree).items():
        if name not in files:
            files[name] = ElementTree.SubElement(ElementTree.SubElement(root, 'class', filename=name), 'lines')
        ElementTree.SubElement(files[name], 'line', number=str(number), hits=str(line.count))
    ElementTree.ElementTree(root).write(path)


def take_out(tree: Path, patch: Path) -> bool:
    """Leaves the tree as it was, one commit ahead of a version without the patch."""
    command: list[str | Path] = ['patch', '-p1', '--reverse', '--force', '--fuzz=0', '--no-backup-if-mismatch',
                                 '-i', patch]
    if subprocess.run([*command, '--dry-run'], cwd=tree, capture_output=True).returncode:
        return False
    output_of(*command, cwd=tree)
    git(tree, 'commit', '-qam', 'Without')
    git(tree, 'revert', '--no-edit', 'HEAD')
    return True


def compare(work: Path, cstrace: Path) -> bool:
    tree = shutil.copytree(source_package('unzip'), work / 'tree', ignore=shutil.ignore_patterns('.pc'))
    run_all(tree, work / 'gcov', ['--coverage'], ['qemu-aarch64', '-L', '/usr/aarch64-linux-gnu'])
    run_all(tree, work / 'traced', [], [cstrace, 'record', '--emulate', '-o', '{}.data', '--'])
    write_gcov_report(tree, work / 'gcov', work / 'gcov.xml')
    output_of(cstrace, 'profile', *(work / 'traced').glob('*.data'), '--format', 'json', '-o', work / 'profile.json')
    git(tree, 'init', '-q')
    git(tree, 'add', '.')
    git(tree, 'commit', '-qm', 'Start')

    agreed = []
    for name in (tree / 'debian/patches/series').read_text().split():
        if not take_out(tree, tree / 'debian/patches' / name):
            continue
        output_of('diff-cover', work / 'gcov.xml', '--compare-branch=HEAD^', '--json-report', work / 'peer', cwd=tree)
        peer = json.loads((work / 'peer').read_text())
        git(tree, 'diff', 'HEAD^', f'--output={work}/change.diff')
        report = json.loads(output_of(cstrace, 'coverage', work / 'profile.json', '--diff', work / 'change.diff',
                                      '--format', 'json', cwd=tree))
        theirs: set[Place] = {(path, line) for path, file in peer['src_stats'].items()
                              for line in file['violation_lines']}
        ours = {(file['path'], line['line']) for file in report['files'] for line in file['lines'] if not line['count']}
        if peer['total_num_lines'] or report['files']:
            agreed.append(ours == theirs)
            print(f'{name[:44]:44} {peer["total_num_lines"]:4} lines, {len(theirs):3} missed:',
                  'same' if agreed[-1] else f'only ours {sorted(ours - theirs)}, only theirs {sorted(theirs - ours)}')
    print(f'{sum(agreed)} of {len(agreed)} changes with code agree')
    return all(agreed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--cstrace', type=Path, default=ROOT / 'build/cstrace')
    parser.add_argument('--keep', type=Path, help='work in this new folder, and keep it')
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if compare((options.keep or Path(scratch)).resolve(), options.cstrace.resolve()) else 1)


if __name__ == '__main__':
    try:
        main()
    except Unavailable as problem:
        sys.exit(str(problem))
